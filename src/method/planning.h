#pragma once

#include "data/dataset.h"
#include "method/command.h"
#include "method/training_options.h"

namespace burnish {

/// Chooses the layout for a job on these rows and says it, with a warning when it may not fit. All ranks must call it.
Plan plan_layout(const TrainingOptions& options, const Blueprint& blueprint, const Splits& data, int64_t rows_per_step,
                 const Ranks& ranks, const Invocation& call);

}  // namespace burnish
