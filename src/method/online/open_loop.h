#pragma once

#include "train/training_run.h"

namespace burnish {

/// Runs an online method at the requests of the job's driver, until that closes it. Then it saves the result.
/// A request that is wrong gets an error for its answer, and changes nothing.
void follow_driver(TrainingRun& run, const Job& job);

}  // namespace burnish
