#pragma once

#include "ops/experts/experts.h"

namespace burnish {

/// Whether these can go through `mix_stacked_experts` with activations of this type, and should. So many of them
/// must be leased.
bool can_stack(const Experts& experts, int64_t held, DType dtype);

/// As mix_held_experts, for at least one token. Its launches do not grow with the experts, and it never waits for the
/// device.
Tensor mix_stacked_experts(const Pass& pass, const GroupKernels& kernels, const Experts& experts, int64_t held,
                           const Tensor& x_TD, const Tensor& chosen_TC, const Tensor& shares_TC,
                           const ExpertGating& gating);

}  // namespace burnish
