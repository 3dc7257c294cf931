#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/files/files.h"
#include "text/tokenizer.h"

namespace burnish {

/// A model's named special tokens, such as {"eos_token", "<|im_end|>"}. Chat templates see them as variables.
using SpecialTokens = std::map<std::string, std::string>;

/// Reads them as transformers does: from tokenizer_config.json and special_tokens_map.json, with the tokenizer class's
/// defaults, and failing those from the token ids in config.json.
SpecialTokens read_special_tokens(const Path& folder);

bool holds_tokenizer(const Path& folder);

/// What a training job may change about a tokenizer.
struct TokenizerChanges {
  /// By their names, such as "eos_token".
  SpecialTokens special_tokens;
  std::vector<NewToken> new_tokens;
  std::optional<std::string> chat_template;
};

/// Writes the tokenizer of folder `from`, chat templates included, into folder `to`, so that transformers loads it.
void save_tokenizer(const Path& from, const Path& to, const TokenizerChanges& changes);

/// The names, relative to a folder, of the tokenizer's files in it, with its templates.
std::vector<Path> tokenizer_files(const Path& folder);

}  // namespace burnish
