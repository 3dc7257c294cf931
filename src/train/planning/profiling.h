#pragma once

#include "data/steps.h"
#include "plan/job_profile.h"
#include "train/method.h"

namespace burnish {

/// A sample of rows that stands for data which a plan has not read. They are the costliest of their length: all their
/// tokens are targets, and a pair shares no prompt. Those of an online method are prompts.
Dataset placeholder_rows(RowKind kind, bool are_prompts, int64_t length, const DecoderConfig& config);

/// Makes dry runs of some of the steps after `done`, of the costliest that any could be, and of an evaluation.
/// `steps` is null for a job that only evaluates.
JobProfile profile_of(const Job& job, const Method& method, StepPlan* steps, int64_t done);

}  // namespace burnish
