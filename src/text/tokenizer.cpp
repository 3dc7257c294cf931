#include "text/tokenizer.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/definition.h"
#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/spec.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/windows.h"

namespace burnish {

using namespace tokenizer;

Definition tokenizer::read_definition(const Path& folder) {
  const Format format = format_of(folder);
  if (format == Format::tokenizer_json) return read_tokenizer_json(folder);
  if (format == Format::vocab_and_merges) return read_vocab_and_merges(folder, read_settings(folder));
  if (format == Format::sentence_piece) return read_sentence_piece(folder, read_settings(folder));
  throw InputError(fmt::format("{}: holds no tokenizer.", folder.string()),
                   "Add the model's tokenizer.json, or its vocab.json and merges.txt, or its tokenizer.model.");
}

namespace {

void check_input(std::string_view text) {
  if (text.size() > AlignedText::max_input_size) {
    throw InputError("the text is 2 GiB or longer, which is too long to tokenize.", "Split it into several rows.");
  }
  if (const size_t valid = valid_utf8_prefix(text); valid < text.size()) {
    throw InputError(fmt::format("the text is not UTF-8 from {} on.", in_quotes(text.substr(valid))),
                     "Convert it to UTF-8.");
  }
}

void append(Encoding& encoding, TokenId id, ByteSpan span) {
  encoding.ids.push_back(id);
  encoding.spans.push_back(span);
}

/// Makes text of the tokens that are to stay so, and joins it with the text around it. `place_of` finds a span of
/// `text` in the whole input.
template <class PlaceOf>
std::vector<Segment> with_text_kept(std::vector<Segment> segments, std::string_view text, AsText plain,
                                    const PlaceOf& place_of) {
  if (plain.spans.empty()) return segments;
  std::vector<Segment> joined;
  for (Segment segment : segments) {
    if (segment.id && std::ranges::count(plain.tokens, *segment.id) > 0) {
      // A token may have taken white space along, which says nothing of where it is from.
      const size_t begin = std::min(white_space_end(text, segment.span.begin), segment.span.end);
      const ByteSpan own = place_of({begin, white_space_begin(text, segment.span.end, begin)});
      const auto touches = [&](ByteSpan span) { return span.begin < own.end && own.begin < span.end; };
      if (std::ranges::any_of(plain.spans, touches)) segment.id.reset();
    }
    if (!segment.id && !joined.empty() && !joined.back().id) {
      joined.back().span.end = segment.span.end;
    } else {
      joined.push_back(segment);
    }
  }
  return joined;
}

}  // namespace

/// The stages, in the order in which text passes them.
struct Tokenizer::Parts {
  explicit Parts(Definition& definition)
      : normalizer(member(definition.stages, "normalizer")),
        added(definition.added_tokens, definition.model->vocabulary(), normalizer),
        pre_tokenizer(member(definition.stages, "pre_tokenizer")),
        model(std::move(definition.model)),
        frame(read_post_processor(member(definition.stages, "post_processor"))),
        decoder(member(definition.stages, "decoder")) {
    if (const auto id = added.find(definition.first_token.value_or(""))) frame.before.push_back(*id);
    if (const auto id = added.find(definition.last_token.value_or(""))) frame.after.push_back(*id);
  }

  /// The spans take four times the memory of the ids, and so are kept only on request.
  [[nodiscard]] Encoding encode(std::string_view text, Specials specials, AsText plain, bool with_spans) const {
    constexpr size_t window_bytes = 1 << 20;
    check_input(text);
    Encoding encoding;
    const auto add_specials = [&](const std::vector<TokenId>& ids, size_t at) {
      if (specials == Specials::without) return;
      for (const TokenId id : ids) append(encoding, id, {at, at});
    };
    add_specials(frame.before, 0);
    if (text.size() <= window_bytes) {
      encode_whole(text, 0, plain, encoding);
    } else {
      const auto encode_window = [&](std::string_view window) {
        Encoding own;
        encode_whole(window, window.data() - text.data(), plain, own);
        return own;
      };
      encode_in_windows(text, window_bytes, encode_window, [&](auto ids, auto spans) {
        encoding.ids.insert(encoding.ids.end(), ids.begin(), ids.end());
        if (with_spans) encoding.spans.insert(encoding.spans.end(), spans.begin(), spans.end());
      });
    }
    add_specials(frame.after, text.size());
    return encoding;
  }

  /// `text` starts at `offset` in the whole input.
  void encode_whole(std::string_view text, size_t offset, AsText plain, Encoding& encoding) const {
    const auto place_of = [&](ByteSpan span) { return ByteSpan{offset + span.begin, offset + span.end}; };
    for (const auto& [span, id] : with_text_kept(added.in_raw_text().segments(text), text, plain, place_of)) {
      if (id) {
        append(encoding, *id, span);
      } else {
        encode_normalized(normalizer({text, span}), offset, plain, encoding);
      }
    }
  }

  void encode_normalized(const AlignedText& text, size_t offset, AsText plain, Encoding& encoding) const {
    const auto place_of = [&](ByteSpan span) {
      return ByteSpan{offset + text.origin(span).begin, offset + text.origin(span).end};
    };
    for (const auto& [span, id] :
         with_text_kept(added.in_normalized_text().segments(text.bytes()), text.bytes(), plain, place_of)) {
      if (id) {
        append(encoding, *id, text.origin(span));
      } else {
        AlignedText between;
        between.append(text, span);
        model->encode(pre_tokenizer(std::move(between)), encoding);
      }
    }
  }

  Normalizer normalizer;
  AddedTokens added;
  PreTokenizer pre_tokenizer;
  std::unique_ptr<const Model> model;
  Frame frame;
  Decoder decoder;
};

Tokenizer Tokenizer::load(const Path& folder, std::span<const NewToken> more) {
  Definition definition = read_definition(folder);
  for (const auto& [content, special] : more) definition.added_tokens.push_back({content, special});
  try {
    Tokenizer loaded;
    loaded.parts_ = std::make_shared<const Parts>(definition);
    return loaded;
  } catch (const InputError& error) {
    throw error.at(definition.file.string());
  }
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, Specials specials, AsText plain) const {
  return parts_->encode(text, specials, plain, /*with_spans=*/false).ids;
}

Encoding Tokenizer::encode_with_spans(std::string_view text, Specials specials, AsText plain) const {
  return parts_->encode(text, specials, plain, /*with_spans=*/true);
}

std::string Tokenizer::decode(std::span<const TokenId> ids, Specials specials) const {
  std::vector<std::string> tokens;
  for (const TokenId id : ids) {
    const AddedToken* added = parts_->added.token(id);
    if (added != nullptr && added->special && specials == Specials::without) continue;
    std::string spelling = added != nullptr ? pattern_of(*added, parts_->normalizer) : token(id);
    if (!spelling.empty()) tokens.push_back(std::move(spelling));
  }
  return parts_->decoder(std::move(tokens));
}

std::string Tokenizer::decode_after(std::span<const TokenId> before, std::span<const TokenId> ids,
                                    Specials specials) const {
  // These are enough for any one character.
  const std::span<const TokenId> last = before.last(std::min<size_t>(before.size(), 4));
  std::vector<TokenId> both(last.begin(), last.end());
  both.insert(both.end(), ids.begin(), ids.end());
  const std::string start = decode(last, specials);
  const std::string whole = decode(both, specials);
  return whole.starts_with(start) ? whole.substr(start.size()) : decode(ids, specials);
}

std::optional<TokenId> Tokenizer::id_of(std::string_view token) const {
  const auto added = parts_->added.find(token);
  return added ? added : parts_->model->vocabulary().find(token);
}

std::string Tokenizer::token(TokenId id) const {
  const AddedToken* added = parts_->added.token(id);
  return added != nullptr ? added->content : std::string(parts_->model->vocabulary().token(id));
}

bool Tokenizer::is_added(TokenId id) const { return parts_->added.token(id) != nullptr; }

bool Tokenizer::is_special(TokenId id) const { return is_added(id) && parts_->added.token(id)->special; }

int64_t Tokenizer::size() const { return std::max(parts_->added.id_end(), parts_->model->vocabulary().id_end()); }

}  // namespace burnish
