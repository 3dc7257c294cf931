#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "core/metrics.h"
#include "io/json.h"

namespace burnish {

/// A release reads every version up to its own. docs/checkpoints.md describes the format.
constexpr int64_t checkpoint_format_version = 1;

/// Where a run stands. With the weights and the optimizer's tensors, it is all that a resume needs, since the order of
/// rows, dropout and the learning rate are functions of the step.
struct RunState {
  static constexpr const char* file_name = "burnish_state.json";

  int64_t step = 0;
  /// Of the optimizer. Only PPO makes several in a step.
  int64_t updates = 0;
  int64_t tokens = 0;
  int64_t rows_per_step = 0;
  /// What a resume must not change, by the names that users know.
  Json identity = Json::object();
  /// Of the steps since the last line of metrics.
  MeanMetrics unlogged;
  /// Whether this step's evaluation is still to come, because a signal asked for haste.
  bool owes_evaluation = false;
  /// Above 1 only in fp16. A file without it starts at the largest.
  double loss_scale = std::numeric_limits<float>::max();

  void write(const Path& checkpoint) const;
  static RunState read(const Path& checkpoint);
};

Path checkpoint_path(const Path& output, int64_t step);

/// N for a folder named "checkpoint-N".
std::optional<int64_t> checkpoint_step(const Path& path);

/// The checkpoints in an output folder, oldest first. Each is whole, since it gets its name only then.
std::vector<Path> list_checkpoints(const Path& output);

}  // namespace burnish
