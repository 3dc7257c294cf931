#pragma once

#include "ops/loss.h"

namespace burnish {

/// The negative log-likelihood of the targets.
Objective negative_log_likelihood();

/// Dynamic fine-tuning (Wu et al., 2025): each target's term is weighted by its present probability.
Objective dynamic_fine_tuning();

}  // namespace burnish
