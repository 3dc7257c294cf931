#pragma once

#include "core/os/signals.h"
#include "report/progress.h"
#include "train/learning_signal.h"
#include "train/output/recorder.h"
#include "train/output/watcher.h"

namespace burnish {

/// The method's metrics over these rows, with "eval_" before their names.
Metrics evaluation_line(Method& method, Engine& engine, const Dataset& rows);

/// The loop that all methods share: it steps, logs, evaluates, saves and stops.
struct TrainingRun {
  Method& method;
  const TrainingOptions& options;
  const Splits& data;
  Console& console;
  Recorder& recorder;
  Watcher& watcher;
  StepPlan& plan;
  const Schedule& schedule;
  Policy& policy;
  Engine& engine;
  RunState state;
  /// The last lines of metrics, of both kinds.
  Json latest = Json::object();
  LearningSignal learning;
  /// The means of the steps that the next line of metrics will have, or that the last one had.
  Metrics recent;

  /// Trains to the last step, and saves the result.
  void to_end();

  /// One step, with its line of metrics if that is due. Returns the step's own.
  Metrics take_step(Examples examples);
  void write(Metrics line);
  void save_if_due();
  /// When any rank has had a signal, saves a checkpoint and throws Interrupted.
  void stop_if_signalled(const DeferredSignals& signals);
  /// Saves what a resume needs, unless no step has been taken, and says how to go on.
  std::string save_to_resume();

  /// The step that this process began after.
  const int64_t first_step = state.step;

 private:
  void take_steps(const DeferredSignals& signals);
  [[nodiscard]] std::string idle_cause(const StepResult& result, double norm) const;
  void evaluate();
  void save_result();
  [[nodiscard]] bool is_best() const { return options.best.load_best_model_at_end && state.best.step == state.step; }
  [[nodiscard]] bool stops_early() const { return options.best.is_out_of_patience(state.best); }
  [[nodiscard]] bool logs(int64_t step) const;
  [[noreturn]] void stop_on(std::string_view what, double value, Examples examples) const;
};

}  // namespace burnish
