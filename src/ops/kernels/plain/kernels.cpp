#include "ops/kernels/kernels.h"

#include <cmath>

#include "ops/kernels/plain/attention.h"
#include "ops/kernels/plain/dropout.h"
#include "ops/kernels/plain/recurrent.h"
#include "ops/kernels/trace.h"

namespace burnish {
namespace {

Tensor wide(const Tensor& x) { return x.to(at::kFloat); }

/// The input with unit mean square, and the factor that made it so.
std::pair<Tensor, Tensor> standardize(const Tensor& x, NormSettings settings) {
  const Tensor shifted = settings.centred ? wide(x) - wide(x).mean(-1, true) : wide(x);
  const Tensor factor = (shifted.square().mean(-1, true) + settings.epsilon).rsqrt();
  return {shifted * factor, factor};
}

class PlainKernels final : public Kernels {
 public:
  void run_jobs(int64_t count, const std::function<void(int64_t)>& work) const override {
    for (int64_t i = 0; i < count; ++i) work(i);
  }

  void multiply(const Tensor& out, const std::vector<Product>& products, Into into) const override {
    if (into == Into::overwrite) out.zero_();
    for (const auto& [a, b] : products) {
      out.addmm_(a.to(out.dtype()), b.dense().to(out.dtype()));
      if (Trace* const trace = Trace::current()) trace->count_product(out, a, b.bytes(), /*adds=*/true);
    }
  }

  [[nodiscard]] Tensor normalize(const Tensor& x, const Tensor& gain, const Tensor& bias,
                                 NormSettings settings) const override {
    const Tensor y = standardize(x, settings).first * (wide(gain) + settings.gain_offset);
    return (bias.defined() ? y + bias : y).to(x.dtype());
  }

  [[nodiscard]] Tensor normalize_backward(const Tensor& grad, const Tensor& x, const Tensor& gain,
                                          NormSettings settings, const Tensor& gain_gradient) const override {
    const auto [unit, factor] = standardize(x, settings);
    if (gain_gradient.defined()) gain_gradient.add_((wide(grad) * unit).flatten(0, -2).sum(0));
    const Tensor pulled = wide(grad) * (wide(gain) + settings.gain_offset);
    Tensor tangent = pulled - unit * (pulled * unit).mean(-1, true);
    if (settings.centred) tangent -= pulled.mean(-1, true);
    return (tangent * factor).to(x.dtype());
  }

  [[nodiscard]] Tensor rotate(const Tensor& x_THK, const Tensor& cos_TJ, const Tensor& sin_TJ) const override {
    const int64_t pairs = cos_TJ.size(1);
    const auto parts = x_THK.split_with_sizes({pairs, pairs, x_THK.size(2) - 2 * pairs}, -1);
    const Tensor cos = cos_TJ.unsqueeze(1);
    const Tensor sin = sin_TJ.unsqueeze(1);
    return at::cat({parts[0] * cos - parts[1] * sin, parts[1] * cos + parts[0] * sin, wide(parts[2])}, -1)
        .to(x_THK.dtype());
  }

  [[nodiscard]] Tensor glu(const Tensor& gate, const Tensor& up, Activation activation) const override {
    return (activation == Activation::silu ? at::silu(gate) : at::gelu(gate, "tanh")) * up;
  }

  [[nodiscard]] std::pair<Tensor, Tensor> glu_backward(const Tensor& grad, const Tensor& gate, const Tensor& up,
                                                       Activation activation) const override {
    return {activation == Activation::silu ? at::silu_backward(grad * up, gate)
                                           : at::gelu_backward(grad * up, gate, "tanh"),
            glu(gate, grad, activation)};
  }

  [[nodiscard]] Tensor drop(const Tensor& x_TD, const Tensor& keys_T, Dropout dropout) const override {
    const Tensor columns_D = at::arange(x_TD.size(1), keys_T.options());
    const Tensor no_head = at::zeros({}, keys_T.options());
    return (x_TD * plain::dropout_factors(keys_T.unsqueeze(1), no_head, columns_D, dropout)).to(x_TD.dtype());
  }

  [[nodiscard]] Attended attend(const AttentionInputs& inputs) const override { return plain::attend(inputs); }

  [[nodiscard]] AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs,
                                                   const Attended& attended) const override {
    return plain::attend_backward(grad_THK, inputs, attended);
  }

  [[nodiscard]] Tensor delta_rule(const DeltaRule& inputs) const override { return plain::delta_rule_by_token(inputs); }

  TokenScores score(const Tensor& logits_NV, const Tensor& targets_N, const Tensor& grad_N) const override {
    const Tensor log_probs_NV = wide(logits_NV).log_softmax(-1);
    const Tensor probs_NV = log_probs_NV.exp();
    const Tensor targets = targets_N.unsqueeze(1);
    TokenScores scores{.log_probs_N = log_probs_NV.gather(1, targets).squeeze(1),
                       .entropy_N = -(probs_NV * log_probs_NV).sum(-1),
                       .top_tokens_N = logits_NV.argmax(-1),
                       .mean_logits_N = wide(logits_NV).mean(-1),
                       .collisions_N = probs_NV.square().sum(-1).log()};
    if (grad_N.defined()) {
      const Tensor grad = grad_N.unsqueeze(1);
      logits_NV.copy_((probs_NV * -grad).scatter_add_(1, targets, grad));
    }
    return scores;
  }

  void adamw(const Tensor& weight, const Tensor& gradient, const Tensor& mean, const Tensor& variance,
             const AdamWStep& step) const override {
    const Tensor clipped = gradient * step.gradient_scale;
    mean.lerp_(clipped, 1 - step.beta1);
    variance.lerp_(clipped.square(), 1 - step.beta2);
    const Tensor spread = (variance / (1 - std::pow(step.beta2, step.number))).sqrt() + step.epsilon;
    weight.mul_(1 - step.learning_rate * step.weight_decay);
    weight.addcdiv_(mean, spread, -step.learning_rate / (1 - std::pow(step.beta1, step.number)));
  }

  [[nodiscard]] Tensor sum_of_squares(const Tensor& x) const override { return x.square().sum(at::kDouble); }
};

}  // namespace

const Kernels& plain_kernels() {
  static const PlainKernels kernels;
  return kernels;
}

}  // namespace burnish
