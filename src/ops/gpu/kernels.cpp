#include "ops/gpu/kernels.h"

#include <algorithm>
#include <cmath>

#include "ops/gpu/support.h"

namespace burnish::gpu {
namespace {

NormRows rows_of(const Tensor& x, NormSettings settings) {
  return {array_of(x), x.size(-1), static_cast<float>(settings.epsilon), settings.centred};
}

Tensor floats_beside(const Tensor& x, at::IntArrayRef shape) { return at::empty(shape, x.options().dtype(at::kFloat)); }

class GpuKernels final : public Kernels {
 public:
  explicit GpuKernels(const Backend& backend) : backend_(backend) {}

  void run_jobs(int64_t count, const std::function<void(int64_t)>& work) const override {
    for (int64_t i = 0; i < count; ++i) work(i);
  }

  void multiply(const Tensor& out, const std::vector<Product>& products, Into into) const override {
    const Multiplication only{out, products, into};
    multiply_each({&only, 1});
  }

  void multiply_each(std::span<const Multiplication> all) const override { gpu::multiply_each(backend_, all); }

  [[nodiscard]] int64_t experts_at_once(int64_t count) const override {
    return std::max<int64_t>(1, bundle_elements / count);
  }

  [[nodiscard]] Tensor normalize(const Tensor& x, const Tensor& gain, const Tensor& bias,
                                 NormSettings settings) const override {
    Tensor y = at::empty_like(x);
    backend_.for_rows(Normalize{rows_of(x, settings), array_of(y), array_of(gain), array_of(bias)},
                      x.numel() / x.size(-1), x.size(-1));
    return y;
  }

  [[nodiscard]] Tensor normalize_backward(const Tensor& grad, const Tensor& x, const Tensor& gain,
                                          NormSettings settings, const Tensor& gain_gradient) const override {
    const int64_t width = x.size(-1);
    const int64_t rows = x.numel() / width;
    Tensor grad_x = at::empty_like(x);
    const Tensor moments = floats_beside(x, {rows, 2});
    backend_.for_rows(
        NormalizeBackward{rows_of(x, settings), array_of(grad_x), array_of(grad), array_of(gain), elements(moments)},
        rows, width);
    if (!gain_gradient.defined()) return grad_x;
    const Tensor parts = floats_beside(x, {(rows + GainGradient::run - 1) / GainGradient::run, width});
    backend_.for_each(GainGradient{elements(parts), array_of(grad), array_of(x), elements(moments), rows, width},
                      parts.numel());
    gain_gradient.add_(parts.sum(0));
    return grad_x;
  }

  [[nodiscard]] Tensor rotate(const Tensor& x_THK, const Tensor& cos_TJ, const Tensor& sin_TJ) const override {
    Tensor y = at::empty_like(x_THK);
    backend_.for_each(
        Rotate{array_of(y), array_of(x_THK), elements(cos_TJ), elements(sin_TJ), x_THK.size(1), x_THK.size(2) / 2},
        y.numel() / 2);
    return y;
  }

  [[nodiscard]] Tensor swiglu(const Tensor& gate, const Tensor& up) const override {
    Tensor y = at::empty_like(gate);
    backend_.for_each(Swiglu{array_of(y), array_of(gate), array_of(up)}, y.numel());
    return y;
  }

  [[nodiscard]] std::pair<Tensor, Tensor> swiglu_backward(const Tensor& grad, const Tensor& gate,
                                                          const Tensor& up) const override {
    Tensor grad_gate = at::empty_like(gate);
    Tensor grad_up = at::empty_like(up);
    backend_.for_each(
        SwigluBackward{array_of(grad_gate), array_of(grad_up), array_of(grad), array_of(gate), array_of(up)},
        gate.numel());
    return {grad_gate, grad_up};
  }

  [[nodiscard]] Tensor drop(const Tensor& x_TD, const Tensor& keys_T, Dropout dropout) const override {
    Tensor y = at::empty_like(x_TD);
    backend_.for_each(Drop{.y = array_of(y),
                           .x = array_of(x_TD),
                           .keys = elements<int64_t>(keys_T),
                           .width = x_TD.size(1),
                           .site = dropout.site,
                           .threshold = dropout_hash::threshold(dropout.rate),
                           .factor = static_cast<float>(1 / (1 - dropout.rate))},
                      y.numel());
    return y;
  }

  [[nodiscard]] Attended attend(const AttentionInputs& inputs) const override { return gpu::attend(backend_, inputs); }

  [[nodiscard]] AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs,
                                                   const Attended& attended) const override {
    return gpu::attend_backward(backend_, grad_THK, inputs, attended);
  }

  TokenScores score(const Tensor& logits_NV, const Tensor& targets_N, const Tensor& grad_N) const override {
    const auto column = [&] { return floats_beside(logits_NV, {logits_NV.size(0)}); };
    TokenScores scores{column(), column(), at::empty_like(targets_N), column(), column()};
    backend_.for_rows(ScoreLogits{.logits = array_of(logits_NV),
                                  .width = logits_NV.size(1),
                                  .targets = elements<int64_t>(targets_N),
                                  .grads = elements(grad_N),
                                  .log_probs = elements(scores.log_probs_N),
                                  .entropies = elements(scores.entropy_N),
                                  .top_tokens = elements<int64_t>(scores.top_tokens_N),
                                  .mean_logits = elements(scores.mean_logits_N),
                                  .collisions = elements(scores.collisions_N)},
                      logits_NV.size(0), logits_NV.size(1));
    return scores;
  }

  void adamw(const Tensor& weight, const Tensor& gradient, const Tensor& mean, const Tensor& variance,
             const AdamWStep& step) const override {
    const auto corrected = [&](double x, double beta) {
      return static_cast<float>(x / (1 - std::pow(beta, step.number)));
    };
    backend_.for_each(AdamW{.weight = elements(weight),
                            .gradient = elements(gradient),
                            .mean = elements(mean),
                            .variance = elements(variance),
                            .gradient_scale = static_cast<float>(step.gradient_scale),
                            .mean_rate = static_cast<float>(1 - step.beta1),
                            .variance_rate = static_cast<float>(1 - step.beta2),
                            .step_size = corrected(step.learning_rate, step.beta1),
                            .variance_scale = corrected(1, step.beta2),
                            .epsilon = static_cast<float>(step.epsilon),
                            .decay = static_cast<float>(1 - step.learning_rate * step.weight_decay)},
                      weight.numel());
  }

  [[nodiscard]] Tensor sum_of_squares(const Tensor& x) const override {
    const Tensor sums = floats_beside(x, {(x.numel() + SumOfSquares::width - 1) / SumOfSquares::width});
    backend_.for_rows(SumOfSquares{elements(sums), elements(x), x.numel()}, sums.numel(), SumOfSquares::width);
    return sums.sum(at::kDouble);
  }

 private:
  const Backend& backend_;
};

}  // namespace

std::shared_ptr<const Kernels> kernels_for(const Backend& backend) { return std::make_shared<GpuKernels>(backend); }

}  // namespace burnish::gpu
