#pragma once

#include <functional>

#include "data/dataset.h"
#include "method/command.h"
#include "method/training_options.h"

namespace burnish {

/// What sets one training method apart.
struct Method {
  /// Its name and settings, which a resume must not change.
  Json identity;
  /// Adds the gradient of one step's examples. Returns "loss" and other means over the step.
  std::function<Metrics(Engine& engine, Examples examples, RandomKey key)> learn;
  /// The same metrics, without learning.
  std::function<Metrics(Engine& engine, Examples examples)> evaluate;
};

/// The loop that all methods share: it steps, logs, evaluates, saves, resumes and stops. All input is checked before
/// any weight is read, and before anything in the output folder changes. Every rank runs it.
/// Returns a summary of the run.
Json train(const Method& method, const TrainingOptions& options, Blueprint blueprint, const Formatter& formatter,
           const Splits& data, const Invocation& call);

}  // namespace burnish
