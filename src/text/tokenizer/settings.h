#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/formats/json.h"
#include "text/tokenizer/added_tokens.h"

namespace burnish::tokenizer {

/// The files that define a folder's tokenizer, in order of preference.
enum class Format { tokenizer_json, vocab_and_merges, sentence_piece, none };

Format format_of(const Path& folder);

/// The transformers classes whose defaults and pipelines are known here.
enum class Family { gpt2, qwen2, roberta, llama, other };

/// Such as "GPT2Tokenizer"; empty for `other`.
std::string_view class_of(Family family);

/// What transformers gathers about a tokenizer from the files around its vocabulary: tokenizer_config.json,
/// special_tokens_map.json, added_tokens.json and config.json. Each of them may be missing.
struct Settings {
  /// The tokenizer's class, or else the model's type; empty when neither is stated.
  std::string class_name;
  Family family = Family::other;
  /// The named special tokens, such as "eos_token", that the files give.
  std::vector<std::pair<std::string, AddedToken>> named;
  /// The family's defaults for the names that the files do not mention, not even as null.
  std::vector<std::pair<std::string, AddedToken>> defaults;
  /// For "bos_token" and "eos_token", the ids in config.json, unless the tokenizer is said to have no BOS.
  std::map<std::string, TokenId> model_ids;
  /// Special tokens without a name.
  std::vector<AddedToken> extra;
  /// Added tokens, by the id that the files state.
  std::map<int64_t, AddedToken> added;
  std::optional<bool> add_prefix_space;
  bool add_bos_token = false;
  bool add_eos_token = false;
  /// Whether SentencePiece's leading space is also put after each added token.
  bool legacy = true;

  /// The text of a named special token or its default.
  [[nodiscard]] std::optional<std::string> special(std::string_view name) const;
  /// All that transformers adds to the vocabulary, in its order.
  [[nodiscard]] std::vector<AddedToken> tokens_to_add() const;
};

Settings read_settings(const Path& folder);

/// A file's JSON object, or an empty one when there is no such file.
Json read_optional_object(const Path& path);

}  // namespace burnish::tokenizer
