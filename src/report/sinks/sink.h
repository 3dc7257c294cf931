#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "core/metrics.h"
#include "core/os/child.h"
#include "io/formats/json.h"
#include "report/report_options.h"

namespace burnish {

struct LogLine {
  int64_t step = 0;
  /// In seconds since 1970.
  double time = 0;
  Metrics metrics;
};

enum class RunEnd { finished, stopped, failed };

/// What a dashboard is told of a run.
struct RunFacts {
  ReportOptions report;
  Path folder;
  /// These two stay when the job goes on in its own folder.
  std::string id;
  int64_t started = 0;
  /// Whether the dashboard may have some of its steps already.
  bool resumes = false;
  /// How many lines the checkpoint had.
  size_t earlier_lines = 0;
  Json options = Json::object();
  Environment environment;

  /// The option if it is set, or else the variable; empty when neither is.
  [[nodiscard]] std::string setting(const std::string& variable, const std::string& option = "") const {
    const auto found = environment.find(variable);
    return option.empty() && found != environment.end() ? found->second : option;
  }
};

/// A dashboard. One thread makes, calls and destroys it. After a TransientError, the same call comes again.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Returns where the user can see the run.
  virtual std::string open() = 0;
  /// It is given every line from the run's first on, after a resume too, and must show each once.
  virtual void write(std::span<const LogLine> lines) = 0;
  virtual void close(RunEnd end) = 0;
};

/// The token tells the sink to give up what it waits for.
using SinkMaker = std::function<std::unique_ptr<Sink>(const RunFacts&, const std::stop_token&)>;

/// As transformers names a metric: "train/loss", "eval/loss".
inline std::string tag_of(const std::string& metric) {
  return metric.starts_with("eval_") || metric.starts_with("test_") ? metric.substr(0, 4) + "/" + metric.substr(5)
                                                                    : "train/" + metric;
}

double seconds_since_1970();

/// Writes event files for TensorBoard.
std::unique_ptr<Sink> tensorboard_sink(const RunFacts& facts, const std::stop_token& stop);

/// Logs through the REST API of the server that MLFLOW_TRACKING_URI names.
std::unique_ptr<Sink> mlflow_sink(const RunFacts& facts, const std::stop_token& stop);

}  // namespace burnish
