#pragma once

#include "ops/kernels/kernels.h"

namespace burnish::cpu {

Attended attend(const AttentionInputs& inputs, bool in_bf16);
AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs, const Attended& attended,
                                   bool in_bf16);

}  // namespace burnish::cpu
