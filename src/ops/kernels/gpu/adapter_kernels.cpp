#include "ops/kernels/gpu/adapter_kernels.h"

#include "ops/kernels/gpu/support.h"

namespace burnish::gpu {
namespace {

static_assert(AdapterKernels::most_adapters <= thin::most_siblings && AdapterKernels::granule == full_pack);

/// The products of one launch.
class ThinLaunch {
 public:
  /// `x` is contiguous, or the transpose of a tensor that is.
  thin::Factor factor(const Tensor& x) {
    const bool transposed = x.stride(1) != 1;
    Tensor stored = transposed ? x.t() : x;
    if (format_for(full_pack, {stored}).pack != full_pack) stored = aligned_.emplace_back(stored.clone());
    return {elements(stored), static_cast<int>(stored.size(0)), static_cast<int>(stored.size(1) / full_pack),
            transposed};
  }

  /// `out` is an fp32 gradient to add to, unless there is a scale.
  void contract(const Tensor& out, const Tensor& wide, const DropMask& mask, const Tensor& narrow,
                std::optional<double> scale) {
    sim::touch(out, sim::Access::write);
    products.add(thin::Contraction{.wide = factor(wide),
                                   .mask = mask,
                                   .thin = factor(narrow),
                                   .scale = static_cast<float>(scale.value_or(1)),
                                   .out = out.data_ptr(),
                                   .row_stride = static_cast<int>(out.stride(0)),
                                   .column_stride = static_cast<int>(out.stride(1)),
                                   .is_gradient = !scale});
  }

  void run(const Backend& backend, const Tensor& like) const {
    if (products.blocks() > 0) backend.for_tiles(products, element_of(like.scalar_type()));
  }

  ThinProducts products;

 private:
  std::vector<Tensor> aligned_;
};

Tensor new_low(const Tensor& x_TI, const LowRank& adapter) {
  return at::empty({x_TI.size(0), adapter.down_RI.size(0)}, x_TI.options());
}

}  // namespace

std::vector<Tensor> GpuAdapterKernels::forward(const Tensor& x_TI, const Tensor& keys_T,
                                               std::span<const LowRank> adapters,
                                               std::span<const Multiplication> sums) const {
  std::vector<Tensor> lows_TR;
  ThinLaunch downs;
  for (const LowRank& adapter : adapters) {
    downs.contract(lows_TR.emplace_back(new_low(x_TI, adapter)), x_TI, mask_for(keys_T, adapter.dropout),
                   adapter.down_RI.t(), adapter.scale);
  }
  downs.run(backend_, x_TI);
  ThinLaunch ups;
  for (size_t i = 0; i < adapters.size(); ++i) {
    ups.products.add(thin::Expansion{.out = elements(sums[i].out),
                                     .adds = sums[i].into == Into::add,
                                     .count = 1,
                                     .terms = {{ups.factor(lows_TR[i]), ups.factor(adapters[i].up_OR.t())}}});
  }
  ups.run(backend_, x_TI);
  return lows_TR;
}

Tensor GpuAdapterKernels::backward(const Tensor& x_TI, const Tensor& keys_T, std::span<const LowRank> adapters,
                                   std::span<const Tensor> lows_TR, std::span<const Tensor> grads_TO,
                                   bool input_wanted) const {
  std::vector<Tensor> grads_TR;
  ThinLaunch ups;
  for (size_t i = 0; i < adapters.size(); ++i) {
    const LowRank& adapter = adapters[i];
    ups.contract(grads_TR.emplace_back(new_low(x_TI, adapter)), grads_TO[i], {}, adapter.up_OR, adapter.scale);
    if (adapter.up_gradient.defined()) ups.contract(adapter.up_gradient, grads_TO[i].t(), {}, lows_TR[i], std::nullopt);
  }
  ups.run(backend_, x_TI);

  Tensor grad_TI = input_wanted ? at::empty_like(x_TI) : Tensor();
  ThinLaunch downs;
  thin::Expansion sum{.out = elements(grad_TI)};
  for (size_t i = 0; i < adapters.size(); ++i) {
    const LowRank& adapter = adapters[i];
    const DropMask mask = mask_for(keys_T, adapter.dropout);
    if (adapter.down_gradient.defined())
      downs.contract(adapter.down_gradient.t(), x_TI.t(), mask, grads_TR[i], std::nullopt);
    sum.terms[sum.count++] = {downs.factor(grads_TR[i]), downs.factor(adapter.down_RI), mask};
  }
  if (input_wanted) downs.products.add(sum);
  downs.run(backend_, x_TI);
  return grad_TI;
}

}  // namespace burnish::gpu
