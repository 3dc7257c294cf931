#pragma once

#include "data/steps.h"
#include "plan/job_profile.h"
#include "train/job.h"
#include "train/method.h"

namespace burnish {

/// All of the method's models but the policy, until they are loaded.
std::vector<const ModelSpec*> models_of(const Method& method);

/// Has the method list the calls of some of the steps after `done`, the costliest that any could be, and an evaluation.
/// `steps` is null for a job that only evaluates.
JobProfile profile_of(const Job& job, const Method& method, StepPlan* steps, int64_t done);

}  // namespace burnish
