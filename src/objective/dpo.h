#pragma once

#include "objective/dpo_options.h"
#include "ops/loss.h"

namespace burnish {

/// A weighted sum of pair losses, on examples that are chosen and rejected in turn. `reference_N` has the reference's
/// log-prob at each position of the step; it is undefined when the losses need none.
Objective dpo(const DpoOptions& options, const Tensor& reference_N);

}  // namespace burnish
