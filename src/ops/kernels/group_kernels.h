#pragma once

#include <span>

#include "ops/kernels/matrix.h"
#include "ops/kernels/settings.h"

namespace burnish {

/// How a row that has gates and ups makes hidden units.
struct RowGating {
  ExpertGating units;
  /// Whether it has them by turns, or else first its gates and then its ups.
  bool is_interleaved = false;
};

/// The arithmetic of a layer's experts, all at once. Rows are sorted into a group for each expert, and the int32
/// `ends_E` says where each group ends. Matrices that are written may have room to spare after each row.
class GroupKernels {
 public:
  virtual ~GroupKernels() = default;

  /// Dequantises matrices of one shape, whose rows are one after another those of the result. Given the optional ends,
  /// it may leave out the matrices of empty groups.
  virtual void widen(const Tensor& out_EOI, std::span<const Quantized> sources, const Tensor& ends_E) const = 0;

  /// Makes each row the sum of the rows of `x_TD` that its row of `rows_NC` names.
  virtual void sum_rows(const Tensor& out_ND, const Tensor& x_TD, const Tensor& rows_NC) const = 0;

  /// Each group of rows times its own matrix.
  [[nodiscard]] virtual Tensor multiply(const Tensor& x_MI, const Tensor& stack_EIO, const Tensor& ends_E) const = 0;
  /// For each group, the transpose of its rows of `a_MO` times its rows of `b_MI`.
  [[nodiscard]] virtual Tensor multiply_across(const Tensor& a_MO, const Tensor& b_MI, const Tensor& ends_E) const = 0;

  /// Each row's hidden units, times its share.
  virtual void glu(const Tensor& out_MF, const Tensor& wide_MW, const Tensor& shares_M,
                   const RowGating& gating) const = 0;
  /// Writes the gradient of `wide_MW`, and returns that of the shares.
  [[nodiscard]] virtual Tensor glu_backward(const Tensor& grad_wide_MW, const Tensor& grad_MF, const Tensor& wide_MW,
                                            const Tensor& shares_M, const RowGating& gating) const = 0;
};

const GroupKernels& plain_group_kernels();

}  // namespace burnish
