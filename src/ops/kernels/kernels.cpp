// The fused and batched kernels, as the steps that they stand for.

#include "ops/kernels/kernels.h"

namespace burnish {

Residual Kernels::add_normalize(const Tensor& x, const Tensor& delta, const Tensor& gain, const Tensor& bias,
                                NormSettings settings) const {
  const Tensor sum = delta.defined() ? x + delta : x;
  return {sum, normalize(sum, gain, bias, settings)};
}

Tensor Kernels::add_normalize_backward(const Residual& grads, const Tensor& sum, const Tensor& gain,
                                       NormSettings settings, const Tensor& gain_gradient) const {
  return normalize_backward(grads.normal, sum, gain, settings, gain_gradient).add_(grads.sum);
}

Tensor Kernels::normalize_rotate(const Tensor& x_THK, const Tensor& gain, const Tensor& bias, NormSettings settings,
                                 const Rotation& rotation) const {
  return rotate(normalize(x_THK, gain, bias, settings), rotation.cos_TJ, rotation.sin_TJ);
}

Tensor Kernels::normalize_rotate_backward(const Tensor& grad_THK, const Tensor& x_THK, const Tensor& gain,
                                          NormSettings settings, const Rotation& rotation) const {
  return normalize_backward(rotate(grad_THK, rotation.cos_TJ, -rotation.sin_TJ), x_THK, gain, settings, {});
}

Gated Kernels::glu_as_factors(const Tensor& gate, const Tensor& up, Activation activation, bool for_backward) const {
  const Tensor hidden = glu(gate, up, activation);
  return for_backward ? Gated{hidden, gate, up} : Gated{hidden};
}

void Kernels::adamw_each(std::span<const AdamWShard> all, const AdamWStep& step) const {
  AdamWStep without_decay = step;
  without_decay.weight_decay = 0;
  for (const auto& [weight, gradient, mean, variance, decays] : all)
    adamw(weight, gradient, mean, variance, decays ? step : without_decay);
}

Tensor Kernels::sum_of_squares_of_all(std::span<const Tensor> all) const {
  Tensor sum = sum_of_squares(all[0]);
  for (const Tensor& x : all.subspan(1)) sum += sum_of_squares(x);
  return sum;
}

}  // namespace burnish
