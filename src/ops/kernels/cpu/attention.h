#pragma once

#include "ops/kernels/kernels.h"

namespace burnish::cpu {

Attended attend(const AttentionInputs& inputs);
AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs, const Attended& attended);

}  // namespace burnish::cpu
