#pragma once

#include <optional>

#include "core/options.h"
#include "ops/tensor.h"

// The two parts of PPO's reward that carry over from batch to batch.

namespace burnish {

/// The weight of the penalty on divergence: fixed, or steered towards a target (Ziegler et al., 2019).
struct KlControl {
  double weight = 0.05;
  bool adapts = false;
  double target = 6;
  double horizon = 10'000;

  void declare(OptionTable& table);

  /// Takes a batch's mean divergence for each completion.
  void observe(double kl, int64_t rollouts);
};

/// Scales scores by the mean and the variance of all so far, and clips them.
struct ScoreScale {
  bool scales = false;
  bool centres = false;
  std::optional<double> clip;

  double count = 0;
  double mean = 0;
  /// The sum of the squared distances from the mean.
  double squares = 0;

  void declare(OptionTable& table);

  void observe(const Tensor& scores_S);
  [[nodiscard]] Tensor apply(Tensor scores_S) const;
};

}  // namespace burnish
