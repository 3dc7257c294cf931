#include "ops/pointwise.h"

#include <algorithm>
#include <cmath>

#include "ops/autograd.h"
#include "ops/kernels/plain/dropout.h"

namespace burnish {
namespace {

void add_bias_gradient(const Norm& norm, const Tensor& grad) {
  if (norm.bias.trained()) norm.bias.gradient().add_(grad.flatten(0, -2).sum(0, false, at::kFloat));
}

}  // namespace

Tensor normalize(const Pass& pass, const Norm& norm, const Tensor& x) {
  const Tensor input = detached(x).contiguous();
  const Tensor y = pass.kernels.normalize(input, norm.gain.value(), norm.bias.value(), norm.settings);
  return record(y, {x}, norm.trained(), [&pass, norm, input](const Tensor& grad) {
    add_bias_gradient(norm, grad);
    return std::vector{
        pass.kernels.normalize_backward(grad, input, norm.gain.value(), norm.settings, norm.gain.gradient())};
  });
}

Tensor to_unit_scale(const Pass& pass, double epsilon, const Tensor& x) {
  const Tensor input = detached(x).contiguous();
  const Tensor ones = at::ones({x.size(-1)}, input.options());
  return record(pass.kernels.normalize(input, ones, {}, {epsilon}), {x}, false,
                [&pass, epsilon, input, ones](const Tensor& grad) {
                  return std::vector{pass.kernels.normalize_backward(grad, input, ones, {epsilon}, {})};
                });
}

Residual add_and_normalize(const Pass& pass, const Norm& norm, const Tensor& x, const Tensor& delta) {
  const Residual result =
      pass.kernels.add_normalize(detached(x).contiguous(), delta.defined() ? detached(delta).contiguous() : delta,
                                 norm.gain.value(), norm.bias.value(), norm.settings);
  const std::vector<Tensor> terms = delta.defined() ? std::vector{x, delta} : std::vector{x};
  const auto backward = [&pass, norm, sum = result.sum, count = terms.size()](const std::vector<Tensor>& grads) {
    add_bias_gradient(norm, grads[1]);
    return std::vector(count, pass.kernels.add_normalize_backward({grads[0], grads[1]}, sum, norm.gain.value(),
                                                                  norm.settings, norm.gain.gradient()));
  };
  const std::vector<Tensor> outputs = record_each({result.sum, result.normal}, terms, norm.trained(), backward);
  return {outputs[0], outputs[1]};
}

Tensor normalize_and_rotate(const Pass& pass, const Norm& norm, const Rotation& rotation, const Tensor& x_THK) {
  const Tensor input = detached(x_THK).contiguous();
  const Tensor y_THK =
      pass.kernels.normalize_rotate(input, norm.gain.value(), norm.bias.value(), norm.settings, rotation);
  return record(y_THK, {x_THK}, norm.trained(), [&pass, norm, rotation, input](const Tensor& grad_THK) {
    const Kernels& kernels = pass.kernels;
    if (!norm.trained())
      return std::vector{
          kernels.normalize_rotate_backward(grad_THK, input, norm.gain.value(), norm.settings, rotation)};
    // The gradients of the norm's weights need the one between the two steps.
    const Tensor between_THK = kernels.rotate(grad_THK, rotation.cos_TJ, -rotation.sin_TJ);
    add_bias_gradient(norm, between_THK);
    return std::vector{
        kernels.normalize_backward(between_THK, input, norm.gain.value(), norm.settings, norm.gain.gradient())};
  });
}

Tensor value_of(const Weight& weight) {
  // A copy, since a graph may hold it after the lease has ended.
  const Tensor copy = weight.value().to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  return record(copy, {}, weight.trained(), [weight](const Tensor& grad) {
    weight.gradient().add_(grad);
    return std::vector<Tensor>();
  });
}

Tensor for_curve(const Pass& pass, const Tensor& x) { return pass.is_batch_invariant ? x.to(at::kDouble) : x; }

Tensor sigmoid(const Pass& pass, const Tensor& x) { return for_curve(pass, x).sigmoid().to(x.dtype()); }

Tensor activate(const Pass& pass, Activation activation, const Tensor& x) {
  if (activation == Activation::silu) return at::silu(for_curve(pass, x)).to(x.dtype());
  return at::gelu(for_curve(pass, x), activation == Activation::gelu_tanh ? "tanh" : "none").to(x.dtype());
}

Tensor glu(const Pass& pass, Activation activation, const Tensor& gate_TF, const Tensor& up_TF) {
  if (activation == Activation::gelu) return activate(pass, activation, gate_TF) * up_TF;
  const Tensor gate = detached(gate_TF).contiguous();
  const Tensor up = detached(up_TF).contiguous();
  const auto backward = [&pass, activation, gate, up](const Tensor& grad_TF) {
    const auto [gate_gradient, up_gradient] = pass.kernels.glu_backward(grad_TF, gate, up, activation);
    return std::vector{gate_gradient, up_gradient};
  };
  return record(pass.kernels.glu(gate, up, activation), {gate_TF, up_TF}, false, backward);
}

Tensor drop(const Pass& pass, Dropout dropout, const Tensor& x_TD) {
  if (dropout.rate == 0 || !pass.layout.dropout_keys_T.defined()) return x_TD;
  const auto masked = [&pass, dropout](const Tensor& x) {
    return pass.kernels.drop(x, pass.layout.dropout_keys_T, dropout);
  };
  return record(masked(detached(x_TD)), {x_TD}, false,
                [masked](const Tensor& grad) { return std::vector{masked(grad)}; });
}

namespace {

/// From 0 to 2^32, in fp32.
Tensor draws_for(const Tensor& keys_T, uint32_t site, int64_t width) {
  return plain::draws(keys_T.unsqueeze(1), at::zeros({}, keys_T.options()), at::arange(width, keys_T.options()), site)
      .to(at::kFloat);
}

}  // namespace

Tensor jitter(const Pass& pass, Dropout noise, const Tensor& x_TD) {
  const Tensor& keys_T = pass.layout.dropout_keys_T;
  if (noise.rate == 0 || !keys_T.defined()) return x_TD;
  const Tensor draws_TD = draws_for(keys_T, noise.site, x_TD.size(1));
  return x_TD * (draws_TD * (noise.rate * 0x1p-31) + (1 - noise.rate)).to(x_TD.dtype());
}

Tensor with_neftune_noise(const Pass& pass, Dropout noise, const Tensor& x_TD) {
  const Tensor& keys_T = pass.layout.dropout_keys_T;
  if (noise.rate == 0 || !keys_T.defined()) return x_TD;
  // With dropout keys, rows share no segment. So each tree is a row.
  const std::vector<SegmentNode>& segments = pass.layout.all_segments();
  std::vector<size_t> roots(segments.size());
  std::vector<int64_t> longest(segments.size());
  for (size_t i = 0; i < segments.size(); ++i) {
    const auto& [run, parent] = segments[i];
    roots[i] = parent ? roots[*parent] : i;
    longest[roots[i]] = std::max(longest[roots[i]], run.position + run.length + 1);
  }
  const Tensor noise_TD = draws_for(keys_T, noise.site, x_TD.size(1)).mul_(0x1p-31).sub_(1);
  for (const ContextShard::Piece& piece : pass.layout.own_pieces()) {
    noise_TD.narrow(0, piece.run.row, piece.run.length)
        .mul_(noise.rate / std::sqrt(longest[roots[piece.segment]] * x_TD.size(1)));
  }
  return x_TD + noise_TD.to(x_TD.dtype());
}

Tensor rotate(const Pass& pass, const Rotation& rotation, const Tensor& x_THK) {
  const Tensor y_THK = pass.kernels.rotate(detached(x_THK).contiguous(), rotation.cos_TJ, rotation.sin_TJ);
  return record(y_THK, {x_THK}, false, [&pass, rotation](const Tensor& grad_THK) {
    return std::vector{pass.kernels.rotate(grad_THK, rotation.cos_TJ, -rotation.sin_TJ)};
  });
}

}  // namespace burnish
