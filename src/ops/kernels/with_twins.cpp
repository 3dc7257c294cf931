#include <algorithm>

#include "ops/kernels/self_check.h"

namespace burnish {
namespace {

using enum KernelPart;

/// Fused kernels are left at their defaults, which take each step from the part that it belongs to.
class MixedKernels final : public Kernels {
 public:
  MixedKernels(std::shared_ptr<const Kernels> fast, std::bitset<kernel_parts> trusted)
      : fast_(std::move(fast)), trusted_(trusted) {}

  void run_jobs(int64_t count, const std::function<void(int64_t)>& work) const override {
    fast_->run_jobs(count, work);
  }

  void multiply(const Tensor& out, const std::vector<Product>& terms, Into into) const override {
    (trusts_product(terms) ? *fast_ : plain_kernels()).multiply(out, terms, into);
  }

  void multiply_each(std::span<const Multiplication> all) const override {
    const bool groups = trusts(grouped_products) && std::ranges::all_of(all, [&](const Multiplication& one) {
                          return trusts_product(one.products);
                        });
    groups ? fast_->multiply_each(all) : Kernels::multiply_each(all);
  }

  [[nodiscard]] int64_t experts_at_once(int64_t elements) const override {
    return of(grouped_products).experts_at_once(elements);
  }

  [[nodiscard]] const GroupKernels* for_groups(DType dtype) const override {
    return of(stacked_experts).for_groups(dtype);
  }

  [[nodiscard]] const AdapterKernels* for_adapters(DType dtype) const override {
    return of(adapters).for_adapters(dtype);
  }

  [[nodiscard]] Tensor widen(const Quantized& packed, DType dtype) const override {
    return of(quantized_products).widen(packed, dtype);
  }

  [[nodiscard]] Tensor normalize(const Tensor& x, const Tensor& gain, const Tensor& bias,
                                 NormSettings settings) const override {
    return of(norms).normalize(x, gain, bias, settings);
  }

  [[nodiscard]] Tensor normalize_backward(const Tensor& grad, const Tensor& x, const Tensor& gain,
                                          NormSettings settings, const Tensor& gain_gradient) const override {
    return of(norms).normalize_backward(grad, x, gain, settings, gain_gradient);
  }

  [[nodiscard]] Tensor rotate(const Tensor& x_THK, const Tensor& cos_TJ, const Tensor& sin_TJ) const override {
    return of(rotation).rotate(x_THK, cos_TJ, sin_TJ);
  }

  [[nodiscard]] Tensor glu(const Tensor& gate, const Tensor& up, Activation activation) const override {
    return of(KernelPart::glu).glu(gate, up, activation);
  }

  [[nodiscard]] std::pair<Tensor, Tensor> glu_backward(const Tensor& grad, const Tensor& gate, const Tensor& up,
                                                       Activation activation) const override {
    return of(KernelPart::glu).glu_backward(grad, gate, up, activation);
  }

  [[nodiscard]] Tensor drop(const Tensor& x_TD, const Tensor& keys_T, Dropout mask) const override {
    return of(dropout).drop(x_TD, keys_T, mask);
  }

  [[nodiscard]] Attended attend(const AttentionInputs& inputs) const override { return of(attention).attend(inputs); }

  [[nodiscard]] AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs,
                                                   const Attended& attended) const override {
    return of(attention).attend_backward(grad_THK, inputs, attended);
  }

  /// A twin of these might upload something, which no graph can.
  [[nodiscard]] bool decodes_from_index(int64_t head_width) const override {
    return trusts(graphs) && trusts(attention) && trusts(recurrent) && fast_->decodes_from_index(head_width);
  }

  [[nodiscard]] std::function<void()> capture(at::Device device, std::function<void()> work) const override {
    return of(graphs).capture(device, std::move(work));
  }

  [[nodiscard]] Tensor convolve(const Convolution& inputs) const override { return of(recurrent).convolve(inputs); }

  [[nodiscard]] ConvolutionGradients convolve_backward(const Tensor& grad_TC,
                                                       const Convolution& inputs) const override {
    return of(recurrent).convolve_backward(grad_TC, inputs);
  }

  /// The plain one goes token by token, which is too slow to train with.
  [[nodiscard]] Tensor delta_rule(const DeltaRule& inputs) const override {
    return trusts(recurrent) ? fast_->delta_rule(inputs) : Kernels::delta_rule(inputs);
  }

  TokenScores score(const Tensor& logits_NV, const Tensor& targets_N, const Tensor& grad_N) const override {
    return of(scores).score(logits_NV, targets_N, grad_N);
  }

  [[nodiscard]] std::vector<Choice> draw(const Tensor& logits_SV, const Tensor& adjusted_SV,
                                         std::span<const RandomKey> keys, const DrawSettings& settings) const override {
    return of(draws).draw(logits_SV, adjusted_SV, keys, settings);
  }

  void adamw(const Tensor& weight, const Tensor& gradient, const Tensor& mean, const Tensor& variance,
             const AdamWStep& step) const override {
    of(KernelPart::adamw).adamw(weight, gradient, mean, variance, step);
  }

  [[nodiscard]] Tensor sum_of_squares(const Tensor& x) const override {
    return of(KernelPart::sum_of_squares).sum_of_squares(x);
  }

 private:
  [[nodiscard]] bool trusts(KernelPart part) const { return trusted_[static_cast<size_t>(part)]; }
  [[nodiscard]] const Kernels& of(KernelPart part) const { return trusts(part) ? *fast_ : plain_kernels(); }

  [[nodiscard]] bool trusts_product(const std::vector<Product>& terms) const {
    const auto is_dense = [](const Product& term) { return !term.b.quantized(); };
    return trusts(products) && (trusts(quantized_products) || std::ranges::all_of(terms, is_dense));
  }

  std::shared_ptr<const Kernels> fast_;
  std::bitset<kernel_parts> trusted_;
};

}  // namespace

std::shared_ptr<const Kernels> with_twins(std::shared_ptr<const Kernels> fast, std::bitset<kernel_parts> trusted) {
  return trusted.all() ? fast : std::make_shared<MixedKernels>(std::move(fast), trusted);
}

}  // namespace burnish
