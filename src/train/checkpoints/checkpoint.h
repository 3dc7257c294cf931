#pragma once

#include <cstdint>
#include <ctime>
#include <limits>
#include <optional>
#include <vector>

#include "core/error.h"
#include "core/metrics.h"
#include "io/formats/json.h"
#include "train/best_model.h"

namespace burnish {

/// A release reads every version from 2 up to its own. docs/checkpoints.md describes the format.
constexpr int64_t checkpoint_format_version = 3;

/// The file of a checkpoint that holds Method::state.
constexpr const char* method_state_name = "burnish_method.json";

/// The choices that bear on rounding.
struct SavedLayout {
  std::string device;
  int ranks = 1;
  int pipeline_stages = 1;
  int zero_stage = 0;
  bool offload_params = false;
  bool offload_optimizer = false;
  int64_t micro_batch_tokens = 1;
  int threads = 1;
  int context_parallel_size = 1;
  int expert_parallel_size = 1;
};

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
  /// Above 1 only in fp16.
  double loss_scale = std::numeric_limits<float>::max();

  /// When the job first began. A chat template is shown this time, so that a resume has the same rows.
  std::time_t started = 0;
  /// Unset until the job has chosen one.
  std::optional<SavedLayout> layout;
  Best best;
  /// The fingerprint of the evaluation rows on which that was found. Version 2 has none.
  std::string evaluation_rows;
  /// That of the job's first checkpoints, whose release decided how its rows are tokenised.
  int64_t first_format_version = checkpoint_format_version;
  /// Whether a CPU's products were in bf16. A file that does not say is of a job in fp32.
  bool multiplies_in_bf16 = false;

  void write(const Path& checkpoint) const;
  static RunState read(const Path& checkpoint);
};

/// A checkpoint is of a format version that this release does not read.
class LaterFormat : public InputError {
 public:
  using InputError::InputError;
};

Path checkpoint_path(const Path& output, int64_t step);

/// N for a folder named "checkpoint-N".
std::optional<int64_t> checkpoint_step(const Path& path);

/// The checkpoints in an output folder, oldest first. Each gets its name only once it is whole.
std::vector<Path> list_checkpoints(const Path& output);

}  // namespace burnish
