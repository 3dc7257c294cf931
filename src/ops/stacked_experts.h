#pragma once

#include "ops/experts.h"

namespace burnish {

/// Whether these can go through `mix_stacked_experts`, and should: they are frozen and small. Large ones each keep a
/// GPU busy for longer than the host takes to start them, and are not worth the copy.
bool can_stack(const std::vector<Expert>& experts);

/// As mix_experts, for at least one token. Its launches do not grow with the experts, and it never waits for the
/// device.
Tensor mix_stacked_experts(const Pass& pass, const GroupKernels& kernels, const std::vector<Expert>& experts,
                           const Tensor& x_TD, const Tensor& chosen_TC, const Tensor& shares_TC, Activation activation);

}  // namespace burnish
