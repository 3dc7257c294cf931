#include "ops/kernels/matrix.h"

#include "core/error.h"

namespace burnish {

Tensor Quantized::dense() const {
  const int64_t count = rows / members * columns;
  const auto by_member = [&](const Tensor& x) { return x.view({members, -1}); };
  Tensor units = codes;
  if (has_four_bits()) units = at::stack({codes.bitwise_right_shift(4), codes.bitwise_and(15)}, 1).flatten();
  if (levels.defined()) units = levels.index_select(0, units.to(at::kInt));
  units = by_member(units).narrow(1, 0, count);
  const Tensor numbers =
      scale_levels.defined() ? by_member(scale_levels).gather(1, by_member(scales).to(at::kLong)) : by_member(scales);
  const auto for_each_element = [&](int64_t which) {
    return numbers.slice(1, which, {}, has_zeros ? 2 : 1).repeat_interleave(block, 1).narrow(1, 0, count);
  };
  if (has_zeros) units = units - for_each_element(1);
  return (units * for_each_element(0)).reshape({rows, columns});
}

Quantized Quantized::some_rows(int64_t first, int64_t count) const {
  if (members > 1) {
    const int64_t height = rows / members;
    Quantized member = *this;
    for (Tensor* x : {&member.codes, &member.scales, &member.scale_levels}) {
      if (x->defined()) *x = x->view({members, -1}).select(0, first / height);
    }
    member.rows = height;
    member.members = 1;
    return member.some_rows(first % height, count);
  }
  const int64_t begin = first * columns;
  const int64_t end = begin + count * columns;
  require(begin % block == 0 && first + count <= rows, "a part of a quantised matrix starts at one of its blocks");
  const int64_t per_byte = has_four_bits() ? 2 : 1;
  const int64_t per_block = has_zeros ? 2 : 1;
  Quantized part = *this;
  part.rows = count;
  part.codes = codes.slice(0, begin / per_byte, (end + per_byte - 1) / per_byte);
  part.scales = scales.slice(0, begin / block * per_block, (end + block - 1) / block * per_block);
  return part;
}

Tensor fp8_levels() { return at::arange(256, at::kInt).to(at::kByte).view(at::kFloat8_e4m3fn).to(at::kFloat); }

Matrix Matrix::slice(const ExpertSlice& slice, bool transposed) const {
  if (!quantized_) return slice.of(dense(), transposed);
  const int64_t first = quantized_->rows / slice.experts * slice.expert + slice.first_output;
  return {quantized_->some_rows(first, slice.outputs), transposed};
}

int64_t Matrix::size(int64_t axis) const {
  if (!quantized_) return tensor_.size(transposed_ ? 1 - axis : axis);
  return (axis == 0) != transposed_ ? quantized_->rows : quantized_->columns;
}

double Matrix::bytes() const {
  return static_cast<double>(quantized_ ? quantized_->codes.nbytes() + quantized_->scales.nbytes() : tensor_.nbytes());
}

Tensor Matrix::dense() const {
  if (!quantized_) return transposed_ ? tensor_.t() : tensor_;
  return transposed_ ? quantized_->dense().t() : quantized_->dense();
}

}  // namespace burnish
