#pragma once

#include <optional>

#include "data/dataset.h"
#include "method/checkpoint.h"
#include "method/recorder.h"

namespace burnish {

/// Where a job starts: at step 0, or at a checkpoint.
struct Start {
  RunState state;
  std::optional<Path> checkpoint;
};

/// When the job first began, by the checkpoint that it will resume or else by the clock. All ranks must call it.
std::time_t start_time(const TrainingOptions& options, const Group& ranks);

/// Follows resume_from_checkpoint. `method` is the method's own part of the job's identity. Throws InputError when the
/// checkpoint is of a different job, naming what differs.
Start find_start(const Json& method, const TrainingOptions& options, const Blueprint& blueprint, const Dataset& rows,
                 const Ranks& ranks, const Recorder& recorder, Console& console);

}  // namespace burnish
