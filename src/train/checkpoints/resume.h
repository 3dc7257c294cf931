#pragma once

#include <optional>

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
  bool multiplies_in_bf16 = false;
};

/// All ranks must call it.
Origin find_origin(const TrainingOptions& options, const Group& ranks);

/// Has a CPU multiply as the checkpoint's job did. Throws InputError if the options name the other way.
void keep_arithmetic(const Origin& origin, RuntimeOptions& runtime);

/// Follows resume_from_checkpoint. Throws InputError when the checkpoint is of a different job, naming what differs.
Start find_start(const Job& job, const Ranks& ranks, const Recorder& recorder);

/// Gives the method its state from the checkpoint, if it is one that has any.
void restore_method(Method& method, const Path& checkpoint);

}  // namespace burnish
