#pragma once

#include "ops/loss.h"

namespace burnish {

/// Whether each of a whole step's tokens is among this share of them that have the highest entropy (Wang et al., 2025).
Tensor is_uncertain_N(const Scores& scores, double share);

/// The objective, less `weight` times the mean entropy of those tokens. With a share below 1, it must be joint.
Objective with_entropy_bonus(const Objective& objective, double weight, double share = 1);

}  // namespace burnish
