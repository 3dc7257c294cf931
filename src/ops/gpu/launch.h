#pragma once

#include <variant>

#include "ops/gpu/element_kernels.h"
#include "ops/gpu/row_kernels.h"

namespace burnish::gpu {

using ElementKernel = std::variant<Dequantize, Rotate, Swiglu, SwigluBackward, Drop, AdamW, GainGradient>;
using RowKernel = std::variant<Normalize, NormalizeBackward, ScoreLogits, SumOfSquares>;

}  // namespace burnish::gpu
