#include "data/examples/targets.h"

#include <algorithm>
#include <utility>

namespace burnish {

int64_t prompt_length_in(std::span<const TokenId> tokens, std::span<const TokenId> prompt) {
  return std::ranges::mismatch(tokens, prompt).in1 - tokens.begin();
}

Example with_targets_from(int64_t begin, std::vector<TokenId> tokens) {
  std::vector<uint8_t> is_target(tokens.size(), 1);
  std::fill_n(is_target.begin(), std::min(begin, std::ssize(tokens)), 0);
  tokens.shrink_to_fit();
  return {.tokens = std::move(tokens), .is_target = std::move(is_target)};
}

int64_t first_target(const Example& example) {
  return std::ranges::find(example.is_target, 1) - example.is_target.begin();
}

bool has_targets(std::span<const Example> row) {
  return std::ranges::all_of(row, [](const Example& example) { return first_target(example) < example.length(); });
}

bool learns_to_stop(const Example& example, int64_t begin, std::span<const TokenId> stop_tokens) {
  for (int64_t at = example.length() - 1; at >= begin; --at) {
    if (example.is_target[at] != 0 && std::ranges::count(stop_tokens, example.tokens[at]) > 0) return true;
  }
  return false;
}

}  // namespace burnish
