#pragma once

#include <memory>
#include <vector>

#include "data/splits.h"
#include "train/executor.h"
#include "train/row_view.h"

namespace burnish {

class OpenLoop;
class Trainer;

struct StepResult {
  /// Those that are logged as means over steps. They include "loss".
  Metrics metrics;
  int64_t tokens = 0;
  /// A sentence on why the step could teach nothing, if the method knows of a reason.
  std::string idle_cause;
  /// Counts since the job began, which are logged as they are.
  Metrics totals;
};

/// A failure that came before any update of its step, so that the steps before can still be saved.
class CleanFailure : public Error {
 public:
  using Error::Error;
};

/// A training method: its options, its rows, its models and its step. Every rank calls it alike, in this order.
class Method {
 public:
  struct Traits {
    Head head = Head::tokens;
    RowKind rows = RowKind::plain;
    /// The defaults that TRL has for it.
    double learning_rate = 2e-5;
    bool disable_dropout = false;
    bool takes_encoder = false;
    bool is_online = false;
    /// Whether "batch_size" means something else than per_device_train_batch_size.
    bool has_own_batch_size = false;
    /// The metric that tells best how training goes.
    const char* main_metric = "loss";
  };

  /// Where its rows come from, and the most tokens that one has.
  struct RowSource {
    const SplitOptions& splits;
    std::optional<int64_t> length;
  };

  virtual ~Method() = default;

  /// Dry runs and evaluations step a copy, so a step is free to change the method's members.
  [[nodiscard]] virtual std::unique_ptr<Method> clone() const = 0;
  [[nodiscard]] virtual Traits traits() const = 0;

  virtual void declare(OptionTable& table) = 0;
  /// Loads any code of the user's that its rows depend on. Unlike `check`, it also comes before they are inspected.
  virtual void load_code(const Invocation& /*call*/) {}
  /// Checks those options, and settles the shared ones that depend on them, before anything slow.
  virtual void check(const Invocation& /*call*/, TrainingOptions& /*options*/) {}
  [[nodiscard]] virtual RowSource row_source() const = 0;
  [[nodiscard]] virtual Splits load_data(const Formatter& formatter, const DataRequest& request) const = 0;
  /// Adds the models that it needs to the job, which outlives it. Returns "method", its name, and the settings that a
  /// resume must not change.
  virtual Json prepare(Job& job) = 0;
  /// From steps of `batch_size` rows as the options count them, to the rows that `step` is to get.
  /// Throws InputError when it cannot use that size.
  [[nodiscard]] virtual StepOptions settle_steps(StepOptions steps) { return steps; }

  /// The algorithm, on the examples of one step's rows. It also serves to evaluate, and to plan the job.
  virtual StepResult step(Executor& run, Examples examples) = 0;

  /// Lines for the log of completions, each given once.
  virtual std::vector<Json> take_samples() { return {}; }
  /// What a checkpoint must hold of the method; null if nothing. `restore` may throw Json::exception.
  [[nodiscard]] virtual Json state() const { return {}; }
  virtual void restore(const Json& /*saved*/) {}

  /// What answers the Python package's requests.
  [[nodiscard]] virtual std::unique_ptr<OpenLoop> open_loop(Trainer& trainer, const Job& job);
};

}  // namespace burnish
