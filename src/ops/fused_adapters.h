#pragma once

#include "ops/kernels/adapter_kernels.h"
#include "ops/linear.h"

namespace burnish {

/// One use of the adapters of some layers that read one input, on a device that has kernels for them.
class FusedAdapters {
 public:
  /// Takes those that it can run out of the layers. That may be none.
  FusedAdapters(const Pass& pass, std::span<Linear> linears, const Tensor& x_TI);

  /// Starts each layer's sum with its adapter's term.
  void forward(std::span<Multiplication> sums);
  /// Adds the adapters' gradients. Returns their part of the input's, if it has any and that is wanted.
  [[nodiscard]] Tensor backward(std::span<const Tensor> grads_TO, bool input_wanted) const;

 private:
  [[nodiscard]] std::vector<LowRank> leased(bool with_gradients) const;

  const AdapterKernels* kernels_;
  Tensor x_TI_;
  Tensor keys_T_;
  /// Each with the index of its layer.
  std::vector<std::pair<size_t, Adapter>> adapters_;
  std::vector<Tensor> lows_TR_;
};

}  // namespace burnish
