#pragma once

#include "core/metrics.h"
#include "objective/trajectory.h"
#include "ops/scores.h"

namespace burnish {

/// A step's trajectories as the tensors that the losses of GRPO and RLOO read, in fp64.
struct GroupBatch {
  static GroupBatch of(Trajectories trajectories, bool on_policy, double tokens);

  Tensor advantages_S;
  /// The sampler's log-probs. On policy, it may be empty.
  Tensor sampled_N;
  /// Whether the policy is still the one that sampled, so that every ratio is exactly 1.
  bool on_policy = true;
  /// Empty without a reference.
  Tensor reference_N;
  /// What sums are divided by: the step's completions, those left out included, and its share of the tokens that were
  /// sampled together.
  double completions = 1;
  double tokens = 1;
  /// The advantages of the completions that are left out. TRL's logged numbers count each with a ratio of 1.
  Tensor left_out_S;

  /// Whether each completion is clipped, with those too.
  [[nodiscard]] Tensor among_all(const Tensor& clipped_S) const {
    return at::cat({clipped_S, at::zeros_like(left_out_S, at::kBool)});
  }

  /// Of the policy's probability to the sampler's.
  [[nodiscard]] Tensor log_ratios_N(const Scores& scores) const {
    const Tensor log_probs_N = scores[Score::log_prob];
    return log_probs_N - (on_policy ? log_probs_N.detach() : scores.of_positions(sampled_N));
  }
};

/// TRL's statistics of which ratios were clipped, given for each ratio and as a share of each completion's.
Metrics clip_metrics(const Tensor& low, const Tensor& high, const Tensor& low_S, const Tensor& high_S);

/// The entropy and, on policy, how far the sampler's log-probs are from the trainer's.
Metrics policy_metrics(const Scores& scores, const GroupBatch& batch);

}  // namespace burnish
