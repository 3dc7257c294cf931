#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/example.h"

namespace burnish {

/// How many of `tokens` are the prompt's. Tokens may merge across its end, so that is where the two encodings part.
int64_t prompt_length_in(std::span<const TokenId> tokens, std::span<const TokenId> prompt);

/// An example whose targets are the tokens from `begin` on.
Example with_targets_from(int64_t begin, std::vector<TokenId> tokens);

/// The example's length when it has none.
int64_t first_target(const Example& example);

/// Whether every example of a row has a target.
bool has_targets(std::span<const Example> row);

/// Whether a stop token is among the targets from `begin` on.
bool learns_to_stop(const Example& example, int64_t begin, std::span<const TokenId> stop_tokens);

}  // namespace burnish
