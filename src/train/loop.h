#pragma once

#include <functional>

#include "train/training_run.h"

namespace burnish {

/// Sets a job up, at its beginning or at a checkpoint, and has `drive` take its steps. All input is checked before any
/// weight is read, and before anything in the output folder changes. Every rank runs it.
/// It takes the job's model spec, and returns a summary of the run.
Json train(Method& method, Job& job, const std::function<void(TrainingRun&)>& drive);

/// Says what that would take, for a job that is only planned.
void plan(Method& method, const Job& job);

/// Scores the evaluation rows once, and writes no file.
Metrics evaluate(Method& method, Job& job);

}  // namespace burnish
