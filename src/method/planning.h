#pragma once

#include "method/method.h"

namespace burnish {

/// All of the method's models but the policy, until they are loaded.
std::vector<const Blueprint*> models_of(const Method& method);

/// Arranges the ranks for the job's models. All ranks must call it.
Ranks arrange_ranks(const Job& job, const Method& method);

/// Chooses the layout for steps of this many rows and says it, with a warning when it may not fit. All ranks must call
/// it.
Plan plan_layout(const Job& job, const Method& method, int64_t rows_per_step, const Ranks& ranks);

}  // namespace burnish
