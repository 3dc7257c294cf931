#pragma once

#include <list>
#include <optional>
#include <set>

#include "plan/plan.h"
#include "report/model_card.h"
#include "report/progress.h"
#include "report/resolved_options.h"
#include "report/sinks/async_sink.h"
#include "train/checkpoints/checkpoint.h"
#include "train/job.h"

namespace burnish {

/// All that shows a run and that no resume needs: dashboards, run.json, options.yaml, the model card,
/// trainer_state.json and report.html. Only the leading rank's does anything, and a failure in it is only a warning.
class Watcher {
 public:
  /// Changes nothing yet. The job must still have its model spec.
  Watcher(const Job& job, const char* main_metric, const StepPlan& steps, const Plan& layout, Json planned_memory,
          const std::optional<Path>& checkpoint);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  /// A run that has begun, and neither finished nor stopped, has failed.
  ~Watcher();

  /// Once the output folder is the job's own, with the lines up to `step` in its log.
  void begin(int64_t step);
  /// Fields for run.json.
  void add(const Json& fields);
  void log(int64_t step, const Metrics& line);
  void reach(int64_t step);

  void stop() { end(RunEnd::stopped); }
  void finish(const Json& summary, const RunState& state);

 private:
  void start_sinks();
  void write_record();
  void end(RunEnd how);
  void or_warn(const std::function<void()>& work);
  [[nodiscard]] Json trainer_state(const Json& summary, const RunState& state) const;

  const TrainingOptions& options_;
  Console& console_;
  bool leads_;
  at::Device device_;
  ResolvedOptions resolved_;
  RunFacts facts_;
  ModelCard card_;
  Json record_;
  bool is_running_ = false;
  /// Each is given once.
  std::set<std::string> warnings_;
  Stopwatch since_begin_;
  double earlier_seconds_ = 0;
  double next_record_ = 0;
  std::list<AsyncSink> sinks_;
};

}  // namespace burnish
