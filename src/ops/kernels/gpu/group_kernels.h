#pragma once

#include "ops/kernels/group_kernels.h"

namespace burnish::gpu {

class Backend;

/// Only its products need a backend that `has_groups`.
class GpuGroupKernels final : public GroupKernels {
 public:
  explicit GpuGroupKernels(const Backend& backend) : backend_(backend) {}

  void widen(const Tensor& out_EOI, std::span<const Quantized> sources, const Tensor& ends_E) const override;
  void sum_rows(const Tensor& out_ND, const Tensor& x_TD, const Tensor& rows_NC) const override;
  [[nodiscard]] Tensor multiply(const Tensor& x_MI, const Tensor& stack_EIO, const Tensor& ends_E) const override;
  [[nodiscard]] Tensor multiply_across(const Tensor& a_MO, const Tensor& b_MI, const Tensor& ends_E) const override;
  void glu(const Tensor& out_MF, const Tensor& wide_MW, const Tensor& shares_M, const RowGating& gating) const override;
  [[nodiscard]] Tensor glu_backward(const Tensor& grad_wide_MW, const Tensor& grad_MF, const Tensor& wide_MW,
                                    const Tensor& shares_M, const RowGating& gating) const override;

 private:
  const Backend& backend_;
};

}  // namespace burnish::gpu
