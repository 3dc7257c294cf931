#pragma once

#include <span>

#include "ops/kernels/matrix.h"
#include "ops/kernels/settings.h"

namespace burnish {

/// The arithmetic of a layer's experts, all at once. Rows are sorted into a group for each expert, and the int32
/// `ends_E` says where each group ends. Matrices that are written may have room to spare after each row.
class GroupKernels {
 public:
  virtual ~GroupKernels() = default;

  /// Copies or dequantises each matrix into its place.
  virtual void stack(const Tensor& out_EOI, std::span<const Matrix> matrices) const = 0;

  /// Makes each row the sum of the rows of `x_TD` that its row of `rows_NC` names.
  virtual void sum_rows(const Tensor& out_ND, const Tensor& x_TD, const Tensor& rows_NC) const = 0;

  /// Each group of rows times its own matrix.
  [[nodiscard]] virtual Tensor multiply(const Tensor& x_MI, const Tensor& stack_EIO, const Tensor& ends_E) const = 0;
  /// For each group, the transpose of its rows of `a_MO` times its rows of `b_MI`.
  [[nodiscard]] virtual Tensor multiply_across(const Tensor& a_MO, const Tensor& b_MI, const Tensor& ends_E) const = 0;

  /// activation(gate) * up * share, where a row of `wide_MW` has its gates and then its ups.
  virtual void glu(const Tensor& out_MF, const Tensor& wide_MW, const Tensor& shares_M,
                   Activation activation) const = 0;
  /// Writes the gradient of `wide_MW`, and returns that of the shares.
  [[nodiscard]] virtual Tensor glu_backward(const Tensor& grad_wide_MW, const Tensor& grad_MF, const Tensor& wide_MW,
                                            const Tensor& shares_M, Activation activation) const = 0;
};

const GroupKernels& plain_group_kernels();

}  // namespace burnish
