#pragma once

#include "ops/kernels/recurrent.h"

// Each is as its namesake in Kernels.

namespace burnish::cpu {

Tensor convolve(const Convolution& inputs);
ConvolutionGradients convolve_backward(const Tensor& grad_TC, const Convolution& inputs);

Tensor delta_rule(const DeltaRule& inputs);
DeltaGradients delta_rule_backward(const Tensor& grad_THU, const DeltaRule& inputs);

}  // namespace burnish::cpu
