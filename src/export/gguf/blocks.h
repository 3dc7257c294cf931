#pragma once

#include "io/formats/gguf.h"
#include "ops/tensor.h"

namespace burnish::gguf {

/// The bytes of fp32 values in that type, as a flat tensor of uint8. Their number is a multiple of its block.
Tensor encode(const Tensor& values, Type type);

/// The fp32 values that such bytes stand for, flat.
Tensor decode(const Tensor& bytes, Type type);

}  // namespace burnish::gguf
