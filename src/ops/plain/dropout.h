#pragma once

#include "ops/settings.h"
#include "ops/tensor.h"

namespace burnish::plain {

/// The factor for each element: 0 where it is dropped, and 1 / (1 - rate) elsewhere. The three index tensors broadcast.
Tensor dropout_factors(const Tensor& token_keys, const Tensor& heads, const Tensor& columns, Dropout dropout);

}  // namespace burnish::plain
