#pragma once

#include "ops/kernels/gpu/backend.h"

namespace burnish::gpu {

/// Backend::flash and its backward pass, by the fastest of libtorch's kernels that takes the call.
std::pair<Tensor, Tensor> fused_attention(const Flash& call);
std::array<Tensor, 3> fused_attention_backward(const Flash& call, const Tensor& grad_THK, const Tensor& out_THK,
                                               const Tensor& log_sums);

}  // namespace burnish::gpu
