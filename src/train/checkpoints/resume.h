#pragma once

#include <optional>

#include "data/dataset.h"
#include "train/checkpoints/checkpoint.h"
#include "train/output/recorder.h"

namespace burnish {

/// Where a job starts: at step 0, or at a checkpoint.
struct Start {
  RunState state;
  std::optional<Path> checkpoint;
};

/// What a job must know of the checkpoint that it will resume before it reads its rows.
struct Origin {
  /// When the job first began; now, for a new one.
  std::time_t started = 0;
  std::optional<Path> checkpoint;
  /// Whether the job began under format version 2, whose jobs added no tokens and scored a reward model's last token.
  bool is_version_2 = false;
};

/// All ranks must call it.
Origin find_origin(const TrainingOptions& options, const Group& ranks);

/// Follows resume_from_checkpoint. `method` is the method's own part of the job's identity. Throws InputError when the
/// checkpoint is of a different job, naming what differs.
Start find_start(const Json& method, const TrainingOptions& options, const ModelSpec& model_spec, const Dataset& rows,
                 const Ranks& ranks, const Recorder& recorder, Console& console);

}  // namespace burnish
