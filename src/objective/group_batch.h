#pragma once

#include "core/metrics.h"
#include "objective/importance.h"
#include "ops/scores.h"

namespace burnish {

/// A step's trajectories as the tensors that the losses of GRPO and RLOO read, in fp64.
struct GroupBatch {
  static GroupBatch of(Trajectories trajectories, bool on_policy, double tokens,
                       const ImportanceOptions& importance = {});

  Tensor advantages_S;
  /// Empty unless the caller has given each token its own.
  Tensor advantages_N;
  /// The policy's log-probs before any update on them. On policy, it may be empty.
  Tensor sampled_N;
  /// Whether there has been no such update, so that every ratio is exactly 1.
  bool on_policy = true;
  /// Empty without a reference.
  Tensor reference_N;
  /// What sums are divided by: the step's completions, those left out included, and its share of the tokens that were
  /// sampled together.
  double completions = 1;
  double tokens = 1;
  /// The advantages of the completions that are left out. TRL's logged numbers count each with a ratio of 1.
  Tensor left_out_S;
  ImportanceWeights importance;

  /// Whether each completion is clipped, with those too.
  [[nodiscard]] Tensor among_all(const Tensor& clipped_S) const {
    return at::cat({clipped_S, at::zeros_like(left_out_S, at::kBool)});
  }

  [[nodiscard]] Tensor before_N(const Scores& scores) const {
    return on_policy ? scores[Score::log_prob].detach() : scores.of_positions(sampled_N);
  }
  /// Of the policy's probability to the one that it had then.
  [[nodiscard]] Tensor log_ratios_N(const Scores& scores) const { return scores[Score::log_prob] - before_N(scores); }
  [[nodiscard]] Tensor weights_N(const Scores& scores) const { return importance.weights_N(scores, before_N(scores)); }
  /// Whether a loss without a reference has the same gradient at any log-probs.
  [[nodiscard]] bool is_linear() const { return on_policy && !importance; }
};

/// TRL's statistics of which ratios were clipped, given for each ratio and as a share of each completion's.
Metrics clip_metrics(const Tensor& low, const Tensor& high, const Tensor& low_S, const Tensor& high_S);

/// The entropy and, on policy, how far the sampler's log-probs are from the trainer's.
Metrics policy_metrics(const Scores& scores, const GroupBatch& batch);

}  // namespace burnish
