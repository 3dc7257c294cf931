#include <fmt/format.h>
#include <sentencepiece_processor.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/tokenizer/definition.h"
#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {
namespace {

using sentencepiece::SentencePieceProcessor;

/// The protobuf message `normalizer_spec { add_dummy_prefix: false }`. Appended to a model, it overrides that field,
/// which the library's interface cannot do.
constexpr std::string_view no_dummy_prefix{"\x1a\x02\x18\x00", 4};

void load(SentencePieceProcessor& processor, const std::string& model) {
  if (const auto status = processor.LoadFromSerializedProto(model); !status.ok()) {
    throw InputError("does not hold a valid SentencePiece model.",
                     "Restore the file from where it came. If it is a tiktoken file, as Llama 3's is, add the model's "
                     "tokenizer.json.");
  }
}

class SentencePiece final : public Model {
 public:
  SentencePiece(const std::string& model, const Settings& settings) : legacy_(settings.legacy) {
    const std::string without_prefix = model + std::string(no_dummy_prefix);
    load(processor_, settings.add_prefix_space.value_or(true) ? model : without_prefix);
    if (!legacy_) load(unprefixed_, without_prefix);

    vocabulary_ = Vocabulary(processor_.GetPieceSize());
    for (int id = 0; id < processor_.GetPieceSize(); ++id) {
      // A config may rename placeholders, such as "[control_8]".
      const auto renamed = settings.added.find(id);
      const std::string& piece = renamed == settings.added.end() ? processor_.IdToPiece(id) : renamed->second.content;
      if (valid_utf8_prefix(piece) < piece.size()) {
        throw InputError(fmt::format("the piece {} is not UTF-8.", in_quotes(piece)),
                         "Restore the file from where it came.");
      }
      vocabulary_.add(piece, id);
    }
  }

  [[nodiscard]] const Vocabulary& vocabulary() const override { return vocabulary_; }

  void encode(const Words& words, Encoding& encoding) const override {
    for (const ByteSpan word : words.spans) {
      const std::string_view text = part(words.text.bytes(), word);
      sentencepiece::ImmutableSentencePieceText pieces;
      const auto status = processor_for(text, words.text.origin(word).begin == 0).Encode(text, pieces.mutable_proto());
      if (!status.ok())
        throw Error(fmt::format("SentencePiece cannot encode a text: {}", printable(status.ToString())));
      for (const auto& piece : pieces.pieces()) {
        encoding.ids.push_back(static_cast<TokenId>(piece.id()));
        encoding.spans.push_back(words.text.origin({word.begin + piece.begin(), word.begin + piece.end()}));
      }
    }
  }

  /// The library never finds these in text, but transformers does, as chat templates need.
  [[nodiscard]] std::vector<AddedToken> control_tokens() const {
    std::vector<AddedToken> tokens;
    for (int id = 0; id < processor_.GetPieceSize(); ++id) {
      if (processor_.IsControl(id)) tokens.push_back({std::string(vocabulary_.token(id)), true});
    }
    return tokens;
  }

  [[nodiscard]] Json decoder() const {
    const bool prefixed = processor_.Normalize("a").starts_with(space_mark);
    return {
        {"type", "Sequence"},
        {"decoders", Json::array({{{"type", "Replace"}, {"pattern", {{"String", space_mark}}}, {"content", " "}},
                                  {{"type", "ByteFallback"}},
                                  {{"type", "Fuse"}},
                                  {{"type", "Strip"}, {"content", " "}, {"start", prefixed ? 1 : 0}, {"stop", 0}}})}};
  }

 private:
  /// Outside legacy mode, only the start of the input gets a space in front, and only when it has none.
  [[nodiscard]] const SentencePieceProcessor& processor_for(std::string_view text, bool starts_input) const {
    if (legacy_) return processor_;
    const std::string_view first = text.substr(0, character_at(text, 0).length);
    return starts_input && !unprefixed_.Normalize(first).starts_with(space_mark) ? processor_ : unprefixed_;
  }

  bool legacy_;
  SentencePieceProcessor processor_;
  SentencePieceProcessor unprefixed_;
  Vocabulary vocabulary_{0};
};

}  // namespace

Definition read_sentence_piece(const Path& folder, const Settings& settings) {
  Definition definition{.file = folder / "tokenizer.model"};
  const std::string bytes = read_file(definition.file, max_vocabulary_bytes);
  try {
    auto model = std::make_unique<SentencePiece>(bytes, settings);
    definition.added_tokens = model->control_tokens();
    for (AddedToken& token : settings.tokens_to_add()) {
      token.normalized = false;  // The library normalises, and it sees only what lies between added tokens.
      definition.added_tokens.push_back(std::move(token));
    }
    definition.stages["decoder"] = model->decoder();
    definition.model = std::move(model);
  } catch (const InputError& error) {
    throw error.at(definition.file.string());
  }
  if (settings.add_bos_token) definition.first_token = settings.special("bos_token");
  if (settings.add_eos_token) definition.last_token = settings.special("eos_token");
  return definition;
}

}  // namespace burnish::tokenizer
