#pragma once

#include <variant>

#include "ops/kernels/gpu/element_kernels.h"
#include "ops/kernels/gpu/logit_kernels.h"
#include "ops/kernels/gpu/norm_kernels.h"
#include "ops/kernels/gpu/optimizer_kernels.h"
#include "ops/kernels/gpu/paged_kernels.h"
#include "ops/kernels/gpu/recurrent_kernels.h"
#include "ops/kernels/gpu/softmax_kernels.h"
#include "ops/kernels/gpu/stack_kernels.h"
#include "ops/kernels/gpu/thin_kernels.h"

namespace burnish::gpu {

using ElementKernel = std::variant<Rotate, Glu, GluBackward, SharedGlu, Drop, GainGradient, MergePages, Convolve,
                                   ConvolveSlopes, ConvolveBackward, DeltaStep>;
using RowKernel = std::variant<Normalize, NormalizeBackward, ScoreLogits, DrawToken, AdamW, SumOfSquares,
                               AttendToPage<2>, AttendToPage<4>, AttendToPage<2, widest_head_depth>, Widen, SumRows,
                               SharedGluBackward, Softmax, SoftmaxBackward>;

}  // namespace burnish::gpu
