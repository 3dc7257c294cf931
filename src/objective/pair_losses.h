#pragma once

#include <span>
#include <string_view>

#include "ops/tensor.h"

namespace burnish {

/// The chosen, or the rejected, completions of some pairs.
struct Side {
  /// Sums over each completion. Without a reference, its log-probs are 0.
  Tensor policy_P;
  Tensor reference_P;
  /// The log-ratio as the f-divergence maps it. For reverse KL, that is the log-ratio itself.
  Tensor score_P;
  Tensor length_P;

  [[nodiscard]] Tensor log_ratio_P() const { return policy_P - reference_P; }
  [[nodiscard]] Tensor per_token_P() const { return policy_P / length_P; }
};

struct Pairs {
  Side chosen;
  Side rejected;
  /// Terms whose mean over the step's pairs is the negative log-likelihood of a chosen token.
  Tensor likelihood_loss_P;

  /// Of the chosen completion to the rejected one, from their likelihoods for each token.
  [[nodiscard]] Tensor log_odds_ratio_P() const;
};

struct PairSettings {
  double beta = 0.1;
  double label_smoothing = 0;
  double discopop_tau = 0.05;
  double simpo_gamma = 0.5;
};

/// One value of DPO's loss_type.
struct PairLoss {
  std::string_view name;
  Tensor (*loss_P)(const Pairs& pairs, const PairSettings& settings);
  /// Whether it reads label_smoothing.
  bool smoothed = false;
  /// Whether it is defined for reverse KL alone.
  bool plain_ratios = false;
  /// Whether it sorts across the pairs.
  bool sorts = false;
  bool reference_free = false;
};

std::span<const PairLoss> pair_losses();

}  // namespace burnish
