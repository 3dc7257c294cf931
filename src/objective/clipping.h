#pragma once

#include <limits>
#include <optional>

#include "core/options.h"
#include "ops/tensor.h"

namespace burnish {

/// PPO's clipped surrogate (Schulman et al., 2017), for ratios of the policy's probability to the sampler's.
struct Clipping {
  double low = 0.2;
  std::optional<double> high;
  /// A cap on the ratio whatever the sign of the advantage (Prime Intellect, 2025).
  std::optional<double> cap;

  /// Declares the two sides, by the names that GRPO and RLOO have for them.
  void declare(OptionTable& table) {
    table.option("epsilon", low, "How far a ratio may move from 1 before it is clipped.").at_least(0);
    table.option("epsilon_high", high, "The same for a ratio that rises, when that is to differ.").at_least(0);
  }

  [[nodiscard]] Tensor loss(const Tensor& ratio, const Tensor& advantage) const {
    return -at::minimum(capped(ratio) * advantage, ratio.clamp(1 - low, 1 + high.value_or(low)) * advantage);
  }

  /// Where clipping has removed the gradient.
  [[nodiscard]] Tensor clips_low(const Tensor& ratio, const Tensor& advantage) const {
    return (capped(ratio) < 1 - low) & (advantage < 0);
  }
  [[nodiscard]] Tensor clips_high(const Tensor& ratio, const Tensor& advantage) const {
    return (capped(ratio) > 1 + high.value_or(low)) & (advantage > 0);
  }

 private:
  [[nodiscard]] Tensor capped(const Tensor& ratio) const { return cap ? ratio.clamp_max(*cap) : ratio; }
};

}  // namespace burnish
