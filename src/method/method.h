#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "method/reference.h"

namespace burnish {

/// The examples of one optimizer step, or all those for evaluation.
struct Step {
  Engine& engine;
  Batch batch;
  /// None in evaluation.
  std::optional<RandomKey> dropout_key;
  /// The log-probs that the method asked its reference for.
  std::optional<Scores> reference;
};

/// What sets one training method apart.
struct Method {
  /// Its name and settings, which a resume must not change.
  Json identity;
  /// See Batch.
  size_t group_size = 1;
  Scored scored = Scored::targets;
  /// Above 1 when it compares the rows of a step with each other.
  int64_t least_rows_per_step = 1;
  std::unique_ptr<Reference> reference;
  std::function<Objective(const Step& step)> objective;

  /// Adds the gradient of one step's examples. Returns "loss" and other means over the step.
  Metrics learn(Engine& engine, Examples examples, RandomKey dropout_key) const;
  /// The same metrics over all these rows, without learning. Their names begin with "eval_".
  [[nodiscard]] Metrics evaluate(Engine& engine, const Dataset& rows) const;
};

}  // namespace burnish
