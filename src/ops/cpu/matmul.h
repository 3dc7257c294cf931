#pragma once

#include "ops/kernels.h"

namespace burnish::cpu {

void multiply(const Tensor& out, const std::vector<Product>& products, Into into);

}  // namespace burnish::cpu
