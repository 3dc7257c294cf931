#pragma once

#include "ops/tensor.h"

// From rewards to advantages, in fp64 on the host. A reward that is NaN does not apply: it counts in no statistic, and
// its advantage is 0. Each `group` completions in turn have one prompt.

namespace burnish {

/// The sample standard deviation over the last dimension, which it keeps. NaN with fewer than two numbers.
Tensor spread_of(const Tensor& x);

/// The weighted sum of each completion's rewards; NaN where none applies.
Tensor combine_rewards(const Tensor& rewards_SX, const Tensor& weights_X);

/// What a reward's distance from its group's mean is divided by.
enum class RewardScale { group, batch, none };

struct GroupAdvantages {
  Tensor advantages_S;
  /// The spread that each was, or would have been, divided by.
  Tensor spreads_S;
};

/// GRPO (Shao et al., 2024).
GroupAdvantages group_advantages(const Tensor& rewards_S, int64_t group, RewardScale scale);

/// GDPO (Liu et al., 2026): each kind of reward is standardised within its group, and their sum over the batch.
GroupAdvantages decoupled_advantages(const Tensor& rewards_SX, const Tensor& weights_X, int64_t group);

/// RLOO (Ahmadian et al., 2024): the distance from the mean of the group's other rewards.
GroupAdvantages leave_one_out(const Tensor& rewards_S, int64_t group, bool standardised);

/// GAE (Schulman et al., 2015) over sequences of these lengths, after each of which the value is 0.
Tensor generalised_advantages(const Tensor& rewards_N, const Tensor& values_N, const Tensor& lengths_S, double gamma,
                              double lambda);

/// With mean 0 and variance 1.
Tensor whiten(const Tensor& x_N);

}  // namespace burnish
