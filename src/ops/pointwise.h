#pragma once

#include "ops/pass.h"
#include "ops/weight.h"

// Ops that treat each token by itself, other than products.

namespace burnish {

struct Norm {
  Weight gain;
  Weight bias;
  NormSettings settings;

  [[nodiscard]] bool trained() const { return gain.trained() || bias.trained(); }
};

/// RMSNorm (Zhang and Sennrich, 2019) or LayerNorm, over the last dimension.
Tensor normalize(const Pass& pass, const Norm& norm, const Tensor& x);

/// RMSNorm without a gain.
Tensor to_unit_scale(const Pass& pass, double epsilon, const Tensor& x);

/// A step along the residual stream: x + delta, and its norm. `delta` may be undefined. Go on with the result's sum and
/// not with `x`, so that the stream's gradient and the norm's are added in one pass.
Residual add_and_normalize(const Pass& pass, const Norm& norm, const Tensor& x, const Tensor& delta);

/// The norm of each head, followed by `rotate`.
Tensor normalize_and_rotate(const Pass& pass, const Norm& norm, const Rotation& rotation, const Tensor& x_THK);

/// A small weight as a tensor in fp32, for ATen's own ops. Its gradient goes to the weight.
Tensor value_of(const Weight& weight);

/// The argument for one of ATen's curves, such as sigmoid. They round the end of a tensor unlike the rest, which a
/// batch-invariant pass hides by computing in fp64. Round the result.
Tensor for_curve(const Pass& pass, const Tensor& x);

Tensor sigmoid(const Pass& pass, const Tensor& x);

Tensor activate(const Pass& pass, Activation activation, const Tensor& x);

/// activation(gate) * up (Shazeer, 2020).
Tensor glu(const Pass& pass, Activation activation, const Tensor& gate_TF, const Tensor& up_TF);

/// Does nothing in a pass without dropout keys.
Tensor drop(const Pass& pass, Dropout dropout, const Tensor& x_TD);

/// Multiplies each element by a uniform draw within `noise.rate` of 1. The draws are counted as dropout's are, and it
/// too does nothing in a pass without dropout keys.
Tensor jitter(const Pass& pass, Dropout noise, const Tensor& x_TD);

/// NEFTune (Jain et al., 2023): adds a uniform draw within `noise.rate` / sqrt(L D) of 0, likewise. L counts the tokens
/// that run of the token's row, with its last target; where a row has several sequences, of the longest.
Tensor with_neftune_noise(const Pass& pass, Dropout noise, const Tensor& x_TD);

Tensor rotate(const Pass& pass, const Rotation& rotation, const Tensor& x_THK);

}  // namespace burnish
