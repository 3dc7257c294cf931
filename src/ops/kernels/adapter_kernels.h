#pragma once

#include "ops/kernels/kernels.h"

namespace burnish {

/// The values of an adapter, in the type of the activations, and its fp32 gradients if it is trained.
struct LowRank {
  Tensor down_RI;
  Tensor up_OR;
  double scale = 1;
  Dropout dropout;
  Tensor down_gradient;
  Tensor up_gradient;
};

/// The arithmetic of the adapters of some layers that read one input, all at once. Dropout keys are optional.
class AdapterKernels {
 public:
  static constexpr size_t most_adapters = 4;
  /// An adapter of a higher rank is not bound by memory. All its sizes must be multiples of the granule.
  static constexpr int64_t most_rank = 32;
  static constexpr int64_t granule = 8;

  virtual ~AdapterKernels() = default;

  /// Writes or adds each adapter's term to the `out` of its layer's sum. Returns their scaled hidden states.
  virtual std::vector<Tensor> forward(const Tensor& x_TI, const Tensor& keys_T, std::span<const LowRank> adapters,
                                      std::span<const Multiplication> sums) const = 0;

  /// Adds the adapters' gradients. Returns their part of the input's, if that is wanted.
  [[nodiscard]] virtual Tensor backward(const Tensor& x_TI, const Tensor& keys_T, std::span<const LowRank> adapters,
                                        std::span<const Tensor> lows_TR, std::span<const Tensor> grads_TO,
                                        bool input_wanted) const = 0;
};

const AdapterKernels& plain_adapter_kernels();

}  // namespace burnish
