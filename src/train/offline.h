#pragma once

#include <optional>

#include "train/method.h"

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

/// A method that makes one update in a step, on rows as they were read.
struct Offline {
  /// As in Method.
  Json identity;
  /// See Batch.
  size_t group_size = 1;
  Scored scored = Scored::targets;
  /// Above 1 when it compares the rows of a step with each other.
  int64_t least_rows_per_step = 1;
  std::unique_ptr<Reference> reference;
  std::function<Objective(const Step& step)> objective;
  /// For a plan: the form of that objective, and what it has the engine do by itself.
  Objective::Form form = Objective::Form::separable;
  std::function<void(Examples, DryRun&)> list_calls;
};

std::unique_ptr<Method> make_method(Offline recipe, const Job& job);

}  // namespace burnish
