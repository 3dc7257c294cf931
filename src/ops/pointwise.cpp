#include "ops/pointwise.h"

#include "ops/autograd.h"
#include "ops/plain/dropout.h"

namespace burnish {

Tensor normalize(const Pass& pass, const Norm& norm, const Tensor& x) {
  const Tensor input = detached(x).contiguous();
  const Tensor y = pass.kernels.normalize(input, norm.gain.value(), norm.bias.value(), norm.settings);
  return record(y, {x}, norm.gain.trained() || norm.bias.trained(), [&pass, norm, input](const Tensor& grad) {
    if (norm.bias.trained()) norm.bias.gradient().add_(grad.flatten(0, -2).sum(0, false, at::kFloat));
    return std::vector{
        pass.kernels.normalize_backward(grad, input, norm.gain.value(), norm.settings, norm.gain.gradient())};
  });
}

Tensor swiglu(const Pass& pass, const Tensor& gate_TF, const Tensor& up_TF) {
  const Tensor gate = detached(gate_TF);
  const Tensor up = detached(up_TF);
  return record(pass.kernels.swiglu(gate, up), {gate_TF, up_TF}, false, [&pass, gate, up](const Tensor& grad_TF) {
    const auto [gate_gradient, up_gradient] = pass.kernels.swiglu_backward(grad_TF, gate, up);
    return std::vector{gate_gradient, up_gradient};
  });
}

Tensor drop(const Pass& pass, Dropout dropout, const Tensor& x_TD) {
  if (dropout.rate == 0 || !pass.layout.dropout_keys_T.defined()) return x_TD;
  const auto masked = [&pass, dropout](const Tensor& x) {
    return pass.kernels.drop(x, pass.layout.dropout_keys_T, dropout);
  };
  return record(masked(detached(x_TD)), {x_TD}, false,
                [masked](const Tensor& grad) { return std::vector{masked(grad)}; });
}

Tensor jitter(const Pass& pass, Dropout noise, const Tensor& x_TD) {
  const Tensor& keys_T = pass.layout.dropout_keys_T;
  if (noise.rate == 0 || !keys_T.defined()) return x_TD;
  const Tensor draws_TD = plain::draws(keys_T.unsqueeze(1), at::zeros({}, keys_T.options()),
                                       at::arange(x_TD.size(1), keys_T.options()), noise.site);
  return x_TD * (draws_TD.to(at::kFloat) * (noise.rate * 0x1p-31) + (1 - noise.rate)).to(x_TD.dtype());
}

Tensor rotate(const Pass& pass, const Rotation& rotation, const Tensor& x_THK) {
  const Tensor y_THK = pass.kernels.rotate(detached(x_THK).contiguous(), rotation.cos_TJ, rotation.sin_TJ);
  return record(y_THK, {x_THK}, false, [&pass, rotation](const Tensor& grad_THK) {
    return std::vector{pass.kernels.rotate(grad_THK, rotation.cos_TJ, -rotation.sin_TJ)};
  });
}

}  // namespace burnish
