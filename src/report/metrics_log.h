#pragma once

#include <cstdint>
#include <fstream>
#include <string>

#include "core/metrics.h"
#include "io/formats/json.h"

namespace burnish {

/// The metrics as a JSON object, unrounded. Counts are written as integers.
Json to_json(const Metrics& metrics);
Metrics metrics_from(const Json& object);

/// metrics.jsonl: one line for each logged step or evaluation, written at once.
class MetricsLog {
 public:
  static constexpr const char* file_name = "metrics.jsonl";

  /// Starts the file anew, with the lines of the run that is resumed.
  MetricsLog(const Path& folder, const std::string& earlier_lines);

  void write(int64_t step, const Metrics& metrics);
  void copy_to(const Path& folder) const;

 private:
  Path path_;
  std::ofstream file_;
};

constexpr const char* trainer_state_name = "trainer_state.json";

/// Writes transformers' TrainerState: these of its fields, and the lines of metrics.jsonl as its log_history.
void write_trainer_state(const Path& folder, const Json& fields);

}  // namespace burnish
