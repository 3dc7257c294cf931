#pragma once

#include "ops/pass.h"

// Ring attention (Liu et al., 2023), for a pass whose tokens several ranks share. These stand in for the kernels of the
// same names. The inputs are this rank's, and have no spans.

namespace burnish {

Attended attend_in_ring(const Pass& pass, KvKind kind, const AttentionInputs& inputs);
AttentionGradients attend_in_ring_backward(const Pass& pass, KvKind kind, const Tensor& grad_THK,
                                           const AttentionInputs& inputs, const Attended& attended);

}  // namespace burnish
