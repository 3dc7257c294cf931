#pragma once

#include "ops/pass.h"
#include "ops/weight.h"

// Ops that carry state along a sequence. It starts anew with each, and forks where segments do. `layer` names a layer's
// part of the cache, when the pass has one.

namespace burnish {

constexpr KvKind recurrent_kind = {.is_recurrent = true};

/// A causal convolution of each channel by itself.
struct ShortConvolution {
  /// Channels by 1 by taps, as in PyTorch.
  Weight weight;
  Weight bias;
  bool then_silu = false;
};

Tensor convolve(const Pass& pass, const ShortConvolution& convolution, int64_t layer, const Tensor& x_TC);

/// See DeltaRule.
Tensor delta_rule(const Pass& pass, const DeltaShape& shape, int64_t layer, const Tensor& qkv_TC, const Tensor& g_TH,
                  const Tensor& beta_TH);

}  // namespace burnish
