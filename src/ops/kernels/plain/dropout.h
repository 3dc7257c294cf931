#pragma once

#include "ops/kernels/settings.h"
#include "ops/tensor.h"

namespace burnish::plain {

/// 32 random bits for each element, in int64. The three index tensors broadcast.
Tensor draws(const Tensor& token_keys, const Tensor& heads, const Tensor& columns, uint32_t site);

/// The factor that follows for each element: 0 where it is dropped, and 1 / (1 - rate) elsewhere.
Tensor dropout_factors(const Tensor& token_keys, const Tensor& heads, const Tensor& columns, Dropout dropout);

}  // namespace burnish::plain
