#pragma once

#include "engine/engine_options.h"
#include "train/method.h"
#include "train/reference/reference_cache.h"

namespace burnish {

/// Under precompute_ref_log_probs, runs the reference before the policy is loaded, and takes its model spec. Dry runs
/// tell what the method will ask of it in the steps after `done` and in evaluation, and what the cache on disk has is
/// not scored again. `steps` is null for a job that only evaluates. All ranks must call it.
LogProbCache precompute_reference(Job& job, const Method& method, const ExecutionPlan& plan, StepPlan* steps,
                                  int64_t done);

}  // namespace burnish
