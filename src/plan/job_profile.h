#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/batch.h"
#include "engine/engine_options.h"
#include "engine/model_spec.h"
#include "engine/placement_options.h"
#include "engine/runtime.h"
#include "ops/loss.h"
#include "sampler/sampling.h"
#include "store/optimizer.h"

namespace burnish {

/// One of a job's models.
struct PlannedModel {
  const ModelSpec* model_spec = nullptr;
  /// Whether it could run before the others are loaded and then be dropped, and whether it does.
  bool can_run_first = false;
  bool runs_first = false;
  /// Whether it runs beside each of the policy's walks.
  bool teaches = false;
};

/// One call of an engine's verb, as a job will make it.
struct PlannedCall {
  enum class Verb { score, train, sample };

  Verb verb = Verb::score;
  /// Among the profile's models.
  size_t model = 0;
  Batch batch;
  /// How often it comes in an average step, and how often in the whole job outside of steps.
  double per_step = 0;
  double besides = 0;
  /// For training, which ends with an update.
  Objective::Form form = Objective::Form::separable;
  /// For sampling.
  size_t samples = 1;
  const Sampling* sampling = nullptr;
};

/// All that a plan is made from: the options, the models, and a sample of what they will be asked to do.
struct JobProfile {
  RuntimeOptions runtime;
  PlacementOptions placement;
  Optimizer optimizer;
  EngineOptions engine;
  /// The policy is the first.
  std::vector<PlannedModel> models;
  std::vector<PlannedCall> calls;
  /// How many are left to take, if that is known.
  std::optional<int64_t> steps;
  /// The examples that its calls refer to, where nothing else holds them.
  std::vector<std::shared_ptr<const void>> kept;

  /// Keeps the value for as long as the profile, or any copy of it, lasts.
  template <class T>
  const T& hold(T value) {
    const auto held = std::make_shared<const T>(std::move(value));
    kept.push_back(held);
    return *held;
  }
  Examples keep(std::vector<Example> examples) { return hold(pointers_to(hold(std::move(examples)))); }
};

}  // namespace burnish
