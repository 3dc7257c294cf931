#pragma once

#include <span>
#include <string>

#include "data/examples/formatter.h"
#include "engine/runtime.h"
#include "io/formats/gguf.h"

namespace burnish::gguf {

struct VocabularyRequest {
  /// The rows of the model's embedding, which may be more than there are tokens.
  int64_t size = 0;
  std::span<const TokenId> stop_tokens;
  /// The model's name, since llama.cpp chooses some rules of its tokenizer by that.
  std::string name;
  /// Whether a tokenizer that llama.cpp only comes close to gets a warning, and is not refused.
  bool allows_mismatch = false;
};

/// The keys of the tokenizer, its chat template and its special tokens, and "general.name". Throws InputError for a
/// tokenizer that llama.cpp would split text differently with.
Metadata vocabulary_metadata(const Formatter& formatter, const VocabularyRequest& request, const Warn& warn);

}  // namespace burnish::gguf
