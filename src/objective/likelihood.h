#pragma once

#include "ops/loss.h"

namespace burnish {

/// The negative log-likelihood of the targets.
Objective negative_log_likelihood();

/// The same under a teacher, where it is the mean divergence.
Objective mean_divergence();

/// Dynamic fine-tuning (Wu et al., 2025): each target's term is weighted by its present probability.
Objective dynamic_fine_tuning();

}  // namespace burnish
