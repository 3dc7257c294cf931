#pragma once

#include <functional>
#include <optional>
#include <string>

#include "data/examples/formatter.h"
#include "data/steps.h"
#include "engine/engine.h"
#include "engine/placement_options.h"
#include "report/report_options.h"
#include "train/best_model.h"
#include "train/command.h"
#include "train/model_options.h"
#include "train/output/output_folder.h"
#include "train/output/publishing.h"
#include "train/schedule.h"

namespace burnish {

/// When something recurs during training. By steps or epochs, it also happens after the last step.
struct Interval {
  enum class Unit { never, steps, epoch, best };

  Unit unit = Unit::steps;
  /// Below 1, a share of all steps. With 0, only after the last step.
  double steps = 0;

  [[nodiscard]] bool recurs() const { return unit == Unit::steps || unit == Unit::epoch; }
  [[nodiscard]] bool due(int64_t step, const StepPlan& plan) const;
  /// About how often it is due in the steps after `done`.
  [[nodiscard]] double count_after(int64_t done, const StepPlan& plan) const;
};

/// What all training methods have in common.
struct TrainingOptions {
  ModelOptions model;
  FormatOptions format;
  RuntimeOptions runtime;
  TuningOptions tuning;
  StepOptions steps;
  ScheduleOptions schedule;
  Optimizer optimizer;
  PlacementOptions placement;
  EngineOptions engine;
  int64_t seed = 42;
  std::optional<int64_t> data_seed;

  OutputOptions output;
  Interval logging{.steps = 10};
  bool log_first_step = false;
  Interval saving{.steps = 500};
  int64_t save_total_limit = 0;
  bool save_only_model = false;
  std::optional<std::string> resume;
  bool keep_layout = true;
  /// The launcher acts on it.
  int64_t max_restarts = 0;
  BestOptions best;
  Interval evaluation{.unit = Interval::Unit::never};
  bool do_eval = false;
  bool eval_on_start = false;
  std::string preview_prompt;
  int64_t preview_tokens = 64;
  ReportOptions report;
  PushOptions push;

  /// Declares the model's options, then the method's own through `declare_method`, then the rest.
  void declare(OptionTable& table, const std::function<void()>& declare_method);

  /// Settles the options that depend on each other, once all are read. One that another overrides is reported.
  void settle(const Invocation& call, bool has_adapter);

  [[nodiscard]] bool wants_evaluation() const;
  /// Whether each evaluation that is the best so far gets a checkpoint.
  [[nodiscard]] bool keeps_best() const { return best.load_best_model_at_end || saving.unit == Interval::Unit::best; }
};

}  // namespace burnish
