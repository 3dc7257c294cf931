#pragma once

#include "objective/clipping.h"
#include "objective/importance.h"
#include "ops/loss.h"

namespace burnish {

/// PPO for language models (Ziegler et al., 2019).
struct PpoOptions {
  enum class Estimator { k1, k3, absolute, square };

  Estimator estimator = Estimator::k1;
  double gamma = 1;
  double lambda = 0.95;
  bool whitens_rewards = false;
  Clipping clipping;
  double value_clip = 0.2;
  double value_weight = 0.1;

  void declare(OptionTable& table);

  /// Each token's estimate of the policy's divergence from the reference.
  [[nodiscard]] Tensor kl_N(const Tensor& log_probs_N, const Tensor& reference_N) const;
};

/// Gives the trajectories their values, their returns, and advantages that are whitened over all of them. A token's
/// reward is its penalty and, for the last of a completion, that completion's score too.
void set_ppo_advantages(std::span<Trajectory> trajectories, const PpoOptions& options, const Tensor& lengths_S,
                        const Tensor& values_N, const Tensor& penalties_N, const Tensor& scores_S);

/// The two clipped losses, each a mean over the tokens of an update. The second has its weight.
Objective ppo_policy_loss(const PpoOptions& options, Trajectories trajectories, const ImportanceOptions& importance);
Objective ppo_value_loss(const PpoOptions& options, Trajectories trajectories);

/// Their sum, for a policy with a value head.
Objective ppo_loss(const PpoOptions& options, Trajectories trajectories, const ImportanceOptions& importance);

}  // namespace burnish
