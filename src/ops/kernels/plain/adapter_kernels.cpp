#include "ops/kernels/adapter_kernels.h"

namespace burnish {
namespace {

Tensor float_product(const Tensor& a, const Tensor& b) { return a.to(at::kFloat).mm(b.to(at::kFloat)); }

Tensor after_dropout(const Tensor& x_TI, const Tensor& keys_T, const LowRank& adapter) {
  return keys_T.defined() && adapter.dropout.rate > 0 ? plain_kernels().drop(x_TI, keys_T, adapter.dropout) : x_TI;
}

class PlainAdapterKernels final : public AdapterKernels {
 public:
  std::vector<Tensor> forward(const Tensor& x_TI, const Tensor& keys_T, std::span<const LowRank> adapters,
                              std::span<const Multiplication> sums) const override {
    std::vector<Tensor> lows_TR;
    for (size_t i = 0; i < adapters.size(); ++i) {
      const LowRank& adapter = adapters[i];
      const Tensor low_TR = float_product(after_dropout(x_TI, keys_T, adapter), adapter.down_RI.t()) * adapter.scale;
      const Tensor term_TO = float_product(lows_TR.emplace_back(low_TR.to(x_TI.dtype())), adapter.up_OR.t());
      sums[i].out.copy_(sums[i].into == Into::add ? term_TO + sums[i].out : term_TO);
    }
    return lows_TR;
  }

  [[nodiscard]] Tensor backward(const Tensor& x_TI, const Tensor& keys_T, std::span<const LowRank> adapters,
                                std::span<const Tensor> lows_TR, std::span<const Tensor> grads_TO,
                                bool input_wanted) const override {
    const Tensor sum_TI = at::zeros_like(x_TI, at::kFloat);
    for (size_t i = 0; i < adapters.size(); ++i) {
      const LowRank& adapter = adapters[i];
      const Tensor grad_TR = (float_product(grads_TO[i], adapter.up_OR) * adapter.scale).to(x_TI.dtype());
      sum_TI.add_(after_dropout(float_product(grad_TR, adapter.down_RI), keys_T, adapter));
      if (!adapter.up_gradient.defined()) continue;
      adapter.up_gradient.add_(float_product(grads_TO[i].t(), lows_TR[i]));
      adapter.down_gradient.add_(float_product(grad_TR.t(), after_dropout(x_TI, keys_T, adapter)));
    }
    return input_wanted ? sum_TI.to(x_TI.dtype()) : Tensor();
  }
};

}  // namespace

const AdapterKernels& plain_adapter_kernels() {
  static const PlainAdapterKernels kernels;
  return kernels;
}

}  // namespace burnish
