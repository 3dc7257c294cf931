#include "ops/pointwise.h"

#include "ops/autograd.h"
#include "ops/plain/dropout.h"
#include "ops/transfers.h"

namespace burnish {

Tensor normalize(const Pass& pass, const Norm& norm, const Tensor& x) {
  const Tensor input = x.detach().contiguous();
  const Tensor y = pass.kernels.normalize(input, norm.gain.value(), norm.bias.value(), norm.settings);
  return record(y, {x}, norm.gain.trained() || norm.bias.trained(), [&pass, norm, input](const Tensor& grad) {
    if (norm.bias.trained()) norm.bias.gradient().add_(grad.flatten(0, -2).sum(0, false, at::kFloat));
    return std::vector{
        pass.kernels.normalize_backward(grad, input, norm.gain.value(), norm.settings, norm.gain.gradient())};
  });
}

Tensor swiglu(const Pass& pass, const Tensor& gate_TF, const Tensor& up_TF) {
  const Tensor gate = gate_TF.detach();
  const Tensor up = up_TF.detach();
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
  return record(masked(x_TD.detach()), {x_TD}, false,
                [masked](const Tensor& grad) { return std::vector{masked(grad)}; });
}

Tensor jitter(const Pass& pass, Dropout noise, const Tensor& x_TD) {
  const Tensor& keys_T = pass.layout.dropout_keys_T;
  if (noise.rate == 0 || !keys_T.defined()) return x_TD;
  const Tensor draws_TD = plain::draws(keys_T.unsqueeze(1), at::zeros({}, keys_T.options()),
                                       at::arange(x_TD.size(1), keys_T.options()), noise.site);
  return x_TD * (draws_TD.to(at::kFloat) * (noise.rate * 0x1p-31) + (1 - noise.rate)).to(x_TD.dtype());
}

Rotation::Rotation(const Tensor& positions_T, const Tensor& frequencies_J, double amplitude) {
  // In fp32, as the models were trained: at far positions, exact angles would differ from theirs.
  const Tensor angles_TJ = at::outer(positions_T.to(at::kFloat), upload(frequencies_J, positions_T.device()));
  cos_TJ = angles_TJ.cos().mul_(amplitude);
  sin_TJ = angles_TJ.sin().mul_(amplitude);
}

Tensor rotate(const Pass& pass, const Rotation& rotation, const Tensor& x_THK) {
  const Tensor y_THK = pass.kernels.rotate(x_THK.detach().contiguous(), rotation.cos_TJ, rotation.sin_TJ);
  return record(y_THK, {x_THK}, false, [&pass, rotation](const Tensor& grad_THK) {
    return std::vector{pass.kernels.rotate(grad_THK, rotation.cos_TJ, -rotation.sin_TJ)};
  });
}

}  // namespace burnish
