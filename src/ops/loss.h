#pragma once

#include <functional>

#include "core/metrics.h"
#include "ops/scores.h"

namespace burnish {

/// Pure functions of what the head reports.
struct Objective {
  enum class Form {
    /// A sum over groups of examples.
    separable,
    /// A sum that is linear in the log-probs, which lets the head differentiate in its forward pass.
    linear,
    /// One that ranks or weighs examples against each other. It is given only whole steps, for one more forward pass.
    joint,
  };

  /// These examples' share of the step's loss.
  std::function<Tensor(const Scores& scores, const StepCounts& step)> loss;
  /// What else is logged. It is given the whole step.
  std::function<Metrics(const Scores& scores)> metrics = [](const Scores&) { return Metrics(); };
  Form form = Form::separable;
  /// See Pass. It is not linear then.
  bool differentiates_entropy = false;
};

}  // namespace burnish
