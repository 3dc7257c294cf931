#include "ops/kernels/matrix.h"

namespace burnish {

Tensor Quantized::dense() const {
  const int64_t count = rows * columns;
  Tensor units = codes;
  if (levels.defined()) {
    if (levels.numel() == 16) units = at::stack({codes.bitwise_right_shift(4), codes.bitwise_and(15)}, 1).flatten();
    units = levels.index_select(0, units.narrow(0, 0, count).to(at::kInt));
  }
  return (units * scales.repeat_interleave(block).narrow(0, 0, count)).view({rows, columns});
}

int64_t Matrix::size(int64_t axis) const {
  if (!quantized_) return tensor_.size(axis);
  return (axis == 0) != transposed_ ? quantized_->rows : quantized_->columns;
}

double Matrix::bytes() const {
  return static_cast<double>(quantized_ ? quantized_->codes.nbytes() + quantized_->scales.nbytes() : tensor_.nbytes());
}

Tensor Matrix::dense() const {
  if (!quantized_) return tensor_;
  return transposed_ ? quantized_->dense().t() : quantized_->dense();
}

}  // namespace burnish
