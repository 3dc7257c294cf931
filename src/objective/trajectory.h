#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/example.h"
#include "ops/tensor.h"

namespace burnish {

/// A prompt with what the policy made of it, and all that the updates on it need.
struct Trajectory {
  /// The tokens that the policy drew are its targets.
  Example example;
  /// The completion without its stop token and other special tokens.
  std::string text;
  /// Whether it stopped by itself, and not at a limit on its length.
  bool ended = false;
  /// Whether it is left out of the loss. Its reward still counts in its group's mean.
  bool is_masked = false;
  /// GRPO and RLOO have one for all its tokens.
  double advantage = 0;

  // One number for each target, from before any update. Each is empty when the method does not need it.

  /// Of the policy that drew it.
  std::vector<double> log_probs;
  std::vector<double> reference_log_probs;
  std::vector<double> values;
  std::vector<double> advantages;
  std::vector<double> returns;

  [[nodiscard]] std::span<const TokenId> completion() const {
    return std::span(example.tokens).last(example.target_count());
  }
};

using Trajectories = std::span<const Trajectory>;
using PerToken = std::vector<double> Trajectory::*;

// These pass over the trajectories that are masked.

std::vector<const Example*> examples_of(Trajectories trajectories);
int64_t target_count(Trajectories trajectories);
/// A field of one trajectory after another, as Scores has their positions.
Tensor column_N(Trajectories trajectories, PerToken field);
/// Of the policy that drew each token to the reference.
inline Tensor log_ratios_N(Trajectories trajectories) {
  return column_N(trajectories, &Trajectory::log_probs) - column_N(trajectories, &Trajectory::reference_log_probs);
}
/// The inverse of `column_N`, for trajectories with these numbers of positions.
void set_column(std::span<Trajectory> trajectories, PerToken field, const Tensor& x_N, const Tensor& lengths_S);

}  // namespace burnish
