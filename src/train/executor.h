#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/engine.h"
#include "sampler/rollouts.h"
#include "train/job.h"

namespace burnish {

/// Why a method's step is run, and how far the job has come.
struct StepContext {
  /// Otherwise the rows are evaluated.
  bool trains = true;
  /// Whether the verbs only return placeholders. The step must then run no code of the user's and decode no text.
  bool is_dry_run = false;
  int64_t steps_done = 0;
  int64_t total_steps = 0;
  /// That of `forward_backward`. None where the step has no dropout.
  std::optional<RandomKey> dropout_key;
};

/// The verbs in which a method's step is written. A Trainer carries them out, an evaluation does so without gradients,
/// and a DryRun only lists them. Every rank calls them alike, with all of the step's examples, and gets the same.
class Executor {
 public:
  virtual ~Executor() = default;

  [[nodiscard]] virtual StepContext context() const = 0;

  /// The policy's completions, `samples` for each prompt in turn. See `complete` for a dialogue, which a dry run cannot
  /// have.
  virtual std::vector<Completion> sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey key,
                                         Dialogue* dialogue = nullptr) = 0;

  /// What a model's head says of the examples, with no gradient.
  virtual Scores score(const Batch& batch, ModelId model = ModelId::policy,
                       std::optional<RandomKey> dropout_key = std::nullopt) = 0;

  /// Adds the objective's gradient, and returns "loss" and the objective's metrics. An evaluation adds no gradient.
  /// The examples must last until `step`, which repeats the call if fp16 has overflowed.
  virtual Metrics forward_backward(const Batch& batch, const Objective& objective, ModelId model = ModelId::policy) = 0;

  /// One update of all trained models, clipped by their joint norm. Only a Trainer makes it.
  virtual void step() {}

  /// Calls `work` with 0, 1, ..., up to `times` times, for as long as it returns true. The calls must cost about the
  /// same, since a dry run takes the first for all.
  virtual void repeat(int64_t times, const std::function<bool(int64_t index)>& work) {
    for (int64_t index = 0; index < times && work(index);) ++index;
  }
};

}  // namespace burnish
