#pragma once

#include "ops/experts/experts.h"

namespace burnish {

/// As mix_experts, where the ranks of `pass.experts` each hold some of the experts (Lepikhin et al., 2021). A token
/// goes to the rank of each of its choices, and the terms that come back are added in the order of their experts.
Tensor dispatch_to_experts(const Pass& pass, const Experts& experts, const Tensor& x_TD, const Tensor& chosen_TC,
                           const Tensor& shares_TC, const ExpertGating& gating);

}  // namespace burnish
