#pragma once

#include "ops/kernels/kernels.h"

namespace burnish::cpu {

/// What multiplies: our tile in fp32, ours in bf16, or oneDNN's in bf16.
enum class Multiplier { fp32, bf16, bf16_library };

/// Whether a product of few rows reads its weights where they lie. That is faster, but in bf16 it sums in another
/// order.
enum class FewRows { stream, tile };

/// The faster of the two for bf16 on this processor.
Multiplier bf16_multiplier();

/// As Kernels::multiply_each.
void multiply(std::span<const Multiplication> all, Multiplier multiplier = Multiplier::fp32,
              FewRows few_rows = FewRows::stream);

}  // namespace burnish::cpu
