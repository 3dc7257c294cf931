#include "export/gguf/vocabulary.h"

#include <algorithm>
#include <regex>
#include <set>

#include <fmt/format.h>

#include "core/strings.h"
#include "export/gguf/word_splitters.h"
#include "text/tokenizer/definition.h"
#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/spec.h"

namespace burnish::gguf {
namespace {

using tokenizer::AddedToken;
using tokenizer::space_mark;

/// By their numbers in "tokenizer.ggml.token_type".
enum class TokenType : int32_t { normal = 1, unknown, control, user_defined, unused, byte };

std::string byte_token(int byte) { return fmt::format("<0x{:02X}>", byte); }

class VocabularyWriter {
 public:
  VocabularyWriter(const Formatter& formatter, const VocabularyRequest& request, const Warn& warn)
      : formatter_(formatter),
        tokenizer_(formatter.tokenizer()),
        request_(request),
        warn_(warn),
        definition_(tokenizer::read_definition(formatter.folder())),
        normalizers_(tokenizer::steps_of(member(definition_.stages, "normalizer"), "normalizers")),
        splitters_(tokenizer::steps_of(member(definition_.stages, "pre_tokenizer"), "pretokenizers")) {}

  Metadata run() && {
    const std::optional<tokenizer::BpeRules> rules = definition_.model->bpe_rules();
    if (!rules) {
      throw InputError(fmt::format("{}: a GGUF file needs the merges of a tokenizer.", definition_.file.string()),
                       "Add the model's tokenizer.json, which transformers' save_pretrained writes.");
    }
    if (rules->has_affixes) refuse("it marks the starts or the ends of words");
    const auto is_byte_level = [](const Json& step) { return member(step, "type") == "ByteLevel"; };
    is_byte_level_ = std::ranges::any_of(splitters_, is_byte_level);
    is_byte_level_ ? byte_level(*rules) : sentence_piece(*rules);
    tokens();
    white_space_beside_tokens();
    special_ids();
    if (const std::string source = formatter_.template_source(); !source.empty())
      metadata_["tokenizer.chat_template"] = source;
    return std::move(metadata_);
  }

 private:
  void set(const std::string& key, Value value) { metadata_["tokenizer.ggml." + key] = std::move(value); }

  [[nodiscard]] std::string problem(std::string_view cause) const {
    return fmt::format("{}: llama.cpp would split text differently, since {}.", definition_.file.string(), cause);
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(problem(cause), "Write the model for transformers with `burnish merge`, or run `burnish serve`.");
  }

  [[noreturn]] void refuse_step(std::string_view stage, const Json& step) const {
    refuse(fmt::format("it lacks the {} {}", stage, printable(to_line(step))));
  }

  /// For a difference that only some texts meet.
  void mismatch(std::string_view cause) const {
    if (!request_.allows_mismatch) throw InputError(problem(cause), "To accept that, pass --allow_tokenizer_mismatch.");
    warn_(problem(cause));
  }

  void byte_level(const tokenizer::BpeRules& rules) {
    for (const Json& step : normalizers_) {
      if (member(step, "type") != "NFC") refuse_step("normalizer", step);
      set("normalizer.nfc", true);
    }
    std::vector<std::string> patterns;
    for (const Json& step : splitters_) {
      const Json& type = member(step, "type");
      const bool keeps_matches = member(step, "behavior") == (is_set(step, "invert") ? "Removed" : "Isolated");
      if (type == "ByteLevel" && !is_set(step, "add_prefix_space") && &step == &splitters_.back()) {
        if (field(step, "use_regex", true)) patterns.emplace_back(byte_level_pattern);
      } else if (type == "Digits" && is_set(step, "individual_digits")) {
        patterns.emplace_back(single_digit_pattern);
      } else if (type == "Split" && keeps_matches && has(member(step, "pattern"), "Regex")) {
        patterns.push_back(field<std::string>(step["pattern"], "Regex"));
      } else {
        refuse_step("pre-tokenizer", step);
      }
    }
    const WordSplitter* splitter = find_word_splitter(patterns, rules.ignore_merges);
    if (splitter == nullptr) refuse_step("pre-tokenizer with the patterns", patterns);
    if (splitter->differs_at_marks) {
      mismatch(
          fmt::format("in releases such as b9222, its patterns {} end a word at a combining mark, as in Hindi or Thai",
                      in_quotes(splitter->name)));
    }
    if (splitter->takes_whole_words != rules.ignore_merges) {
      for (const TokenId id : definition_.model->tokens_beyond_merges()) {
        if (tokenizer_.is_added(id)) continue;
        mismatch(fmt::format("it has the other setting of ignore_merges, and no merges make {}",
                             in_quotes(tokenizer_.token(id))));
        break;
      }
    }
    const tokenizer::Vocabulary& vocabulary = definition_.model->vocabulary();
    std::vector<std::string> merges;
    merges.reserve(rules.merges.size());
    for (const tokenizer::Merge& merge : rules.merges)
      merges.push_back(fmt::format("{} {}", vocabulary.token(merge.left), vocabulary.token(merge.right)));
    if (merges.empty()) refuse("it cannot load a tokenizer without merges");
    set("model", std::string("gpt2"));
    set("pre", std::string(splitter->name));
    set("merges", std::move(merges));
    set("clean_spaces", false);
  }

  /// Whether each stretch of text between added tokens gets a space in front.
  [[nodiscard]] bool prefixes_space() const {
    bool marks_spaces = false;
    bool prefixes = false;
    const Json blank = {{"String", " "}};
    for (const Json& step : normalizers_) {
      const Json& type = member(step, "type");
      const bool replaces = type == "Replace" && member(step, "pattern") == blank && step["content"] == space_mark;
      if (!replaces && (type != "Prepend" || step["prepend"] != space_mark)) refuse_step("normalizer", step);
      (replaces ? marks_spaces : prefixes) = true;
    }
    for (const Json& step : splitters_) {
      const Json& type = member(step, "type");
      // No space is left for such a step to find.
      if (type == "Split" && marks_spaces && member(step, "pattern") == blank) continue;
      if (type != "Metaspace" || step["replacement"] != space_mark || field(step, "split", true))
        refuse_step("pre-tokenizer", step);
      marks_spaces = true;
      const std::string scheme = tokenizer::prepend_scheme(step);
      prefixes = prefixes || scheme == "always";
      if (scheme == "always") mismatch("it puts a space in front of a text that starts with one too");
      if (scheme != "first") continue;
      mismatch(
          "it cannot put a space before the first word alone. Chats are split as in training, but a plain prompt "
          "is so only if it starts with a space");
    }
    if (!marks_spaces) refuse("it has only tokenizers of bytes, and those that spell a space as \"▁\"");
    return prefixes;
  }

  /// llama.cpp joins first the neighbours whose token scores highest, which is the order of the merges.
  void sentence_piece(const tokenizer::BpeRules& rules) {
    const bool prefixes = prefixes_space();
    for (int byte = 0; byte < 256; ++byte) {
      // Some vocabularies have a plain token in place of the fallback for a character such as the tab.
      const bool is_plain = byte < 128 && tokenizer_.id_of(std::string(1, static_cast<char>(byte)));
      if (!rules.byte_fallback || (!tokenizer_.id_of(byte_token(byte)) && !is_plain))
        refuse(fmt::format("it needs byte_fallback, with the token {}", byte_token(byte)));
    }
    if (rules.ignore_merges) refuse("it has no ignore_merges for such a tokenizer");
    const auto normalized = std::ranges::find_if(definition_.added_tokens, &AddedToken::normalized);
    if (prefixes && normalized != definition_.added_tokens.end())
      mismatch(fmt::format("it finds {} also where no space comes before that", in_quotes(normalized->content)));
    std::vector<float> scores(std::max(request_.size, tokenizer_.size()), -1e9F);
    for (const tokenizer::Merge& merge : rules.merges)
      scores[merge.joined] = std::max(scores[merge.joined], -static_cast<float>(merge.rank));
    set("model", std::string("llama"));
    set("scores", std::move(scores));
    set("add_space_prefix", prefixes);
  }

  [[nodiscard]] TokenType type_of(TokenId id, const std::string& text) const {
    if (!is_byte_level_ && text == "<unk>") return TokenType::unknown;
    if (tokenizer_.is_special(id)) return TokenType::control;
    if (!is_byte_level_ && text.size() == 6 && text.starts_with("<0x") && text.ends_with('>')) return TokenType::byte;
    // llama.cpp prints an added token as it is spelled, so Gemma's runs of spaces must be plain ones.
    const bool spells_spaces = !is_byte_level_ && text.find(space_mark) != npos;
    return tokenizer_.is_added(id) && !spells_spaces ? TokenType::user_defined : TokenType::normal;
  }

  void tokens() {
    std::vector<std::string> texts;
    std::vector<int32_t> types;
    std::set<std::string> seen;
    // Gemma 3's tokenizer has a token for images that its text models have no row for.
    for (auto id = static_cast<TokenId>(request_.size); id < tokenizer_.size(); ++id) {
      if (tokenizer_.is_added(id)) continue;
      throw InputError(fmt::format("{}: has {}, but the model has rows for only {}.", definition_.file.string(),
                                   counted(tokenizer_.size(), "token"), request_.size),
                       "Use the tokenizer that the model was trained with.");
    }
    for (TokenId id = 0; id < request_.size; ++id) {
      const std::string text = tokenizer_.token(id);
      const bool is_used = !text.empty() && tokenizer_.id_of(text) == id;
      texts.push_back(is_used ? text : fmt::format("[PAD{}]", id));
      types.push_back(static_cast<int32_t>(is_used ? type_of(id, text) : TokenType::unused));
      if (!seen.insert(texts.back()).second) refuse(fmt::format("two ids stand for {}", in_quotes(texts.back())));
    }
    set("tokens", std::move(texts));
    set("token_type", std::move(types));
    if (auto* scores = is_byte_level_ ? nullptr : &std::get<std::vector<float>>(metadata_["tokenizer.ggml.scores"]))
      scores->resize(request_.size);
  }

  /// A file cannot say that a token takes white space along. llama.cpp has Phi-3's tokens do so, and knows them by the
  /// model's name.
  void white_space_beside_tokens() {
    const std::vector<AddedToken>& added = definition_.added_tokens;
    const auto is_phi_exception = [](std::string_view text) {
      return is_among(text, {"<unk>", "<s>", "<|endoftext|>"});
    };
    const auto is_as_in_phi = [&](const AddedToken& token) { return token.rstrip != is_phi_exception(token.content); };
    const bool is_phi = std::ranges::all_of(added, is_as_in_phi) && tokenizer_.id_of("</s>") &&
                        std::ranges::count_if(added, is_phi_exception, &AddedToken::content) == 3;
    static const std::regex phi_name("(phi)-?3", std::regex::icase);
    const bool is_named_so = std::regex_search(request_.name, phi_name);
    metadata_["general.name"] = is_phi == is_named_so ? request_.name
                                : is_phi              ? request_.name + " (Phi-3)"
                                                      : std::regex_replace(request_.name, phi_name, "$1 3");
    const auto odd = std::ranges::find_if(
        added, [&](const AddedToken& token) { return token.lstrip || token.single_word || (token.rstrip && !is_phi); });
    if (odd == added.end()) return;
    mismatch(fmt::format("it has no lstrip, rstrip or single_word for the token {}", in_quotes(odd->content)));
  }

  void set_id(const std::string& role, std::optional<TokenId> id) {
    if (id && *id < request_.size) set(role + "_token_id", static_cast<uint32_t>(*id));
  }

  void special_ids() {
    const SpecialTokens named = read_special_tokens(formatter_.folder());
    const auto id_of = [&](const char* name) {
      return named.contains(name) ? tokenizer_.id_of(named.at(name)) : std::nullopt;
    };
    const TokenId eos = formatter_.eos();
    auto [before, after] = tokenizer::read_post_processor(member(definition_.stages, "post_processor"));
    if (const auto id = tokenizer_.id_of(definition_.first_token.value_or(""))) before.push_back(*id);
    if (const auto id = tokenizer_.id_of(definition_.last_token.value_or(""))) after.push_back(*id);
    if (before.size() > 1 || (!after.empty() && after != std::vector{eos}))
      refuse("it puts at most one token before a text, and only the EOS after it");
    set("add_bos_token", !before.empty());
    set("add_eos_token", !after.empty());
    // Without the key, llama.cpp would take an ordinary token for the BOS.
    set_id("bos", before.empty() ? id_of("bos_token").value_or(eos) : before[0]);
    set_id("eos", eos);
    set_id("unknown", id_of("unk_token"));
    set_id("padding", formatter_.pad());
    std::vector<std::string> free_roles = {"eom", "eot"};
    for (const TokenId stop : request_.stop_tokens) {
      if (stop == eos) continue;
      if (free_roles.empty()) {
        warn_(fmt::format("a GGUF file names three tokens that end an answer. Give llama.cpp {} as a stop word.",
                          in_quotes(tokenizer_.token(stop))));
        continue;
      }
      set_id(free_roles.back(), stop);
      free_roles.pop_back();
    }
  }

  const Formatter& formatter_;
  const Tokenizer& tokenizer_;
  const VocabularyRequest& request_;
  const Warn& warn_;
  tokenizer::Definition definition_;
  std::vector<Json> normalizers_;
  std::vector<Json> splitters_;
  bool is_byte_level_ = false;
  Metadata metadata_;
};

}  // namespace

Metadata vocabulary_metadata(const Formatter& formatter, const VocabularyRequest& request, const Warn& warn) {
  return VocabularyWriter(formatter, request, warn).run();
}

}  // namespace burnish::gguf
