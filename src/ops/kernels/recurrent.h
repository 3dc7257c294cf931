#pragma once

#include "ops/recurrence.h"

// The arguments of the kernels of recurrent layers. C counts channels here, and U is the width of a value head.

namespace burnish {

/// A causal convolution of each channel by itself.
struct Convolution {
  /// The tokens, and after them any from the cache.
  Tensor x_LC;
  /// See Recurrence::history. Only the rows of the tokens.
  Tensor history_T3;
  /// In fp32, the nearest token last. The bias is optional.
  Tensor taps_WC;
  Tensor bias_C;
  bool then_silu = false;
};

struct ConvolutionGradients {
  Tensor x_LC;
  Tensor taps_WC;
  Tensor bias_C;
};

struct DeltaShape {
  /// Each serves several value heads in turn.
  int64_t key_heads = 0;
  int64_t key_width = 0;
  int64_t value_heads = 0;
  int64_t value_width = 0;

  [[nodiscard]] int64_t keys() const { return key_heads * key_width; }
  [[nodiscard]] int64_t values() const { return value_heads * value_width; }
};

/// The gated delta rule (Yang et al., 2025). Each head has a state S, of K by U, and for each token does
///
///   S = exp(g) S;   S += beta k' (v - k S);   out = q S / sqrt(K)
///
/// after it has scaled q and k to unit length.
struct DeltaRule {
  static constexpr double norm_epsilon = 1e-6;

  DeltaShape shape;
  /// The queries, the keys and the values side by side.
  Tensor qkv_TC;
  /// In fp32.
  Tensor g_TH;
  Tensor beta_TH;
  const Recurrence* recurrence = nullptr;
  /// The layer's rows of a sampler's cache, in fp32, or undefined.
  Tensor states_LHKU;
};

struct DeltaGradients {
  Tensor qkv_TC;
  Tensor g_TH;
  Tensor beta_TH;
};

}  // namespace burnish
