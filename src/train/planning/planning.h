#pragma once

#include "plan/plan.h"
#include "train/checkpoints/checkpoint.h"
#include "train/planning/profiling.h"

namespace burnish {

/// Arranges the ranks for the job's models. All ranks must call it. Those of a job that is only planned do not exist.
/// They are on the mesh that the options name, so a size that a plan chooses later does not change the global batch.
Ranks arrange_ranks(const Job& job);

/// Which rows each step takes, at this global batch. An open loop has no rows, and no end unless max_steps gives one.
StepPlan plan_steps(const Job& job, Method& method, int64_t rows_per_step);

/// What these ranks have. All must call it.
Cluster cluster_of(const JobProfile& profile, const Ranks& ranks, const World& world);

/// Throws InputError, with the changes that would help, unless the plan fits. See `advise` for `tuning`.
void refuse_unless_it_fits(const Plan& plan, const JobProfile& profile, const Cluster& cluster,
                           const TuningOptions* tuning);

/// Chooses the job's layout, and says what it will take. See `profile_of`. All ranks must call it.
/// `memory` receives what a plan's JSON says of each rank.
Plan plan_layout(const Job& job, const Method& method, StepPlan* steps, int64_t done, const Ranks& ranks,
                 const std::optional<SavedLayout>& earlier = {}, Json* memory = nullptr);

SavedLayout saved_layout(const Plan& plan);

/// Shows the plan of a job that is only planned.
void show_plan(const Job& job, Method& method);

/// The most memory that each rank has held so far, under the names that a plan gives it. All must call it.
Json peak_memory(const Placement& placement);
/// The same for this rank alone.
Json own_peak_memory(at::Device device);

}  // namespace burnish
