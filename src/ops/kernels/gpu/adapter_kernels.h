#pragma once

#include "ops/kernels/adapter_kernels.h"

namespace burnish::gpu {

class Backend;

/// Each pass is two launches, on a backend that `has_tiles`.
class GpuAdapterKernels final : public AdapterKernels {
 public:
  explicit GpuAdapterKernels(const Backend& backend) : backend_(backend) {}

  std::vector<Tensor> forward(const Tensor& x_TI, const Tensor& keys_T, std::span<const LowRank> adapters,
                              std::span<const Multiplication> sums) const override;
  [[nodiscard]] Tensor backward(const Tensor& x_TI, const Tensor& keys_T, std::span<const LowRank> adapters,
                                std::span<const Tensor> lows_TR, std::span<const Tensor> grads_TO,
                                bool input_wanted) const override;

 private:
  const Backend& backend_;
};

}  // namespace burnish::gpu
