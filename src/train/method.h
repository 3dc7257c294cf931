#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "train/reference/reference.h"

namespace burnish {

/// What the shared loop gives a method for one step.
struct StepContext {
  Engine& engine;
  int64_t step = 0;
  int64_t total_steps = 0;
  /// The examples of the step's rows.
  Examples examples;
  /// Calls `add_gradients`, again if fp16 overflows, and then updates the weights. Returns its metrics, which must have
  /// "loss". The examples are named if that or the gradient is not finite.
  std::function<Metrics(Examples examples, const std::function<Metrics()>& add_gradients)> update;
};

struct StepResult {
  /// Those that are logged as means over steps.
  Metrics metrics;
  int64_t tokens = 0;
  /// A sentence on why the step could teach nothing, if the method knows of a reason.
  std::string idle_cause;
};

/// A failure that came before any update of its step, so that the steps before can still be saved.
class CleanFailure : public Error {
 public:
  using Error::Error;
};

/// What sets one training method apart. Every rank calls it alike.
class Method {
 public:
  virtual ~Method() = default;

  /// Its name and settings, which a resume must not change.
  Json identity;
  std::unique_ptr<Reference> reference;

  /// What it holds besides the policy and the reference, until they are loaded.
  [[nodiscard]] virtual std::vector<const ModelSpec*> other_models() const { return {}; }
  /// From steps of `batch_size` rows as the options count them, to the rows that the loop is to hand it.
  /// Throws InputError when it cannot use that size.
  [[nodiscard]] virtual StepOptions settle_steps(StepOptions steps) = 0;
  /// Says what it would have the engines do with these rows, before its models are loaded.
  virtual void list_calls(Examples examples, DryRun& dry_run) const = 0;
  virtual void load(const ExecutionPlan& /*plan*/, const Policy& /*policy*/) {}
  /// Of a model that is trained along with the policy.
  [[nodiscard]] virtual Engine* second_engine() { return nullptr; }

  virtual StepResult learn(const StepContext& context) = 0;
  /// Says how far the run has come, before an evaluation that may follow no step of this process.
  virtual void stand_at(int64_t /*steps_done*/, int64_t /*total_steps*/) {}
  /// "loss" and other metrics over all these rows, without learning.
  virtual Metrics evaluate(Engine& engine, const Dataset& rows) = 0;

  /// The metric that tells best how training goes.
  [[nodiscard]] virtual std::string headline() const { return "loss"; }
  /// Numbers that are logged as they stand.
  [[nodiscard]] virtual Metrics standing() const { return {}; }
  /// Lines for the log of completions, each given once.
  virtual std::vector<Json> take_samples() { return {}; }

  /// Its own part of a result or a checkpoint. Only the leading rank needs the folder.
  virtual void save(const Path& /*folder*/, bool /*resumable*/) const {}
  virtual void restore(const Path& /*checkpoint*/) {}
};

}  // namespace burnish
