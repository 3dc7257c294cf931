#pragma once

#include "ops/loss.h"

namespace burnish {

/// The loss of a reward model on pairs of chosen and rejected, each with one scored position (Bradley and Terry, 1952).
/// A chosen reward should lead by its example's margin (Touvron et al., 2023), and `centring` weighs a penalty on the
/// square of a pair's sum (Eisenstein et al., 2023).
Objective bradley_terry(const Tensor& margins_S, double centring);

}  // namespace burnish
