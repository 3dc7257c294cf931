#pragma once

#include <functional>

#include "core/metrics.h"
#include "ops/kernels.h"

namespace burnish {

/// The totals of a whole optimizer step. Each loss term is a sum divided by one of them, so the terms of micro-batches
/// simply add up, however the step was cut.
struct StepCounts {
  int64_t targets = 0;
  int64_t rows = 0;
};

/// One micro-batch's share of the step's loss, and of its other metrics.
struct Loss {
  Tensor value;
  Metrics metrics;
};

/// A pure function from what the head reports to a loss.
struct Objective {
  std::function<Loss(const TokenScores& scores, const Tensor& targets_N, StepCounts step)> loss;
  /// Whether the loss is linear in the log-probs, which lets the head differentiate in its forward pass.
  bool linear = false;
};

}  // namespace burnish
