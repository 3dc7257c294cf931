#pragma once

#include <span>

#include "io/formats/json.h"
#include "sampler/generation.h"
#include "text/tokenizer.h"

// Log-probs as OpenAI's endpoints list them. `rankings` has `size` Choices for each token, as Completion does.

namespace burnish {

Json chat_log_probs(std::span<const Choice> rankings, size_t size, const Tokenizer& tokenizer);

/// `first` is the one token of an echo that has no ranking. `offset` counts the characters of all tokens so far.
Json completion_log_probs(std::optional<TokenId> first, std::span<const Choice> rankings, size_t size,
                          const Tokenizer& tokenizer, size_t& offset);

}  // namespace burnish
