#pragma once

#include "ops/kernels/kernels.h"

namespace burnish::cpu {

/// They write to no common memory.
void multiply(std::span<const Multiplication> all);

}  // namespace burnish::cpu
