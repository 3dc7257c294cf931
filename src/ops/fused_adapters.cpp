#include "ops/fused_adapters.h"

namespace burnish {

FusedAdapters::FusedAdapters(const Pass& pass, std::span<Linear> linears, const Tensor& x_TI)
    : kernels_(pass.kernels.for_adapters(x_TI.scalar_type())), keys_T_(pass.layout.dropout_keys_T) {
  if (kernels_ == nullptr || x_TI.size(0) == 0 || linears.size() > AdapterKernels::most_adapters) return;
  const auto divides = [](int64_t size) { return size % AdapterKernels::granule == 0; };
  for (size_t i = 0; i < linears.size(); ++i) {
    std::optional<Adapter>& adapter = linears[i].adapter;
    if (!adapter) continue;
    const int64_t rank = adapter->down.spec().shape[0];
    if (rank <= AdapterKernels::most_rank && divides(rank) && divides(x_TI.size(1)) && divides(linears[i].outputs()))
      adapters_.emplace_back(i, *std::exchange(adapter, {}));
  }
  if (!adapters_.empty()) x_TI_ = x_TI.contiguous();
}

void FusedAdapters::forward(std::span<Multiplication> sums) {
  if (adapters_.empty()) return;
  std::vector<Multiplication> own;
  own.reserve(adapters_.size());
  for (const auto& [layer, adapter] : adapters_)
    own.push_back({sums[layer].out, {}, std::exchange(sums[layer].into, Into::add)});
  lows_TR_ = kernels_->forward(x_TI_, keys_T_, leased(false), own);
}

Tensor FusedAdapters::backward(std::span<const Tensor> grads_TO, bool input_wanted) const {
  if (adapters_.empty()) return {};
  std::vector<Tensor> own;
  own.reserve(adapters_.size());
  for (const auto& [layer, adapter] : adapters_) own.push_back(grads_TO[layer]);
  return kernels_->backward(x_TI_, keys_T_, leased(true), lows_TR_, own, input_wanted);
}

std::vector<LowRank> FusedAdapters::leased(bool with_gradients) const {
  std::vector<LowRank> all;
  for (const auto& [layer, adapter] : adapters_) {
    const auto& [down, up, scale, dropout, slice, magnitude] = adapter;
    all.push_back({down.value().to(x_TI_.dtype()), up.value().to(x_TI_.dtype()), scale, dropout,
                   with_gradients ? down.gradient() : Tensor(), with_gradients ? up.gradient() : Tensor()});
  }
  return all;
}

}  // namespace burnish
