#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/options.h"
#include "engine/policy.h"

namespace burnish {

struct Sampling {
  int64_t max_new_tokens = 256;
  double temperature = 0;
  int64_t top_k = 0;
  double top_p = 1;
  std::vector<TokenId> stop_tokens;

  void declare(OptionTable& table);

  /// The completion up to its stop token, if it has one.
  [[nodiscard]] std::span<const TokenId> without_stop(std::span<const TokenId> completion) const;
};

/// The token that a uniform draw in [0, 1) picks from these logits.
TokenId choose_token(const Tensor& logits_V, const Sampling& sampling, double draw);

/// Continues each prompt, several at a time over a KV cache, and calls `finished` for each in order. A completion
/// includes its stop token. The draws for a prompt follow from the key and its index alone. Every rank must call
/// it with the same prompts.
void sample(Policy& policy, std::span<const std::vector<TokenId>> prompts, const Sampling& sampling, RandomKey key,
            const std::function<void(size_t index, const std::vector<TokenId>& completion)>& finished);

}  // namespace burnish
