#pragma once

#include "method/method.h"

namespace burnish {

/// Arranges the ranks for the job's models. All ranks must call it.
Ranks arrange_ranks(const Job& job, const Method& method);

/// Chooses the layout and says it, with a warning when it may not fit. All ranks must call it.
Plan plan_layout(const Job& job, const Method& method, int64_t rows_per_step, const Ranks& ranks);

}  // namespace burnish
