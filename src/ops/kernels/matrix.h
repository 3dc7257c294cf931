#pragma once

#include <optional>
#include <utility>

#include "ops/tensor.h"

namespace burnish {

/// A matrix as codes and scales. Element i, counted along the rows, is (level(code i) - zero) * scale, with the scale
/// and the zero of block i / block.
struct Quantized {
  /// With 16 levels, two to a byte and the first in its high bits. With 256, one to a byte.
  Tensor codes;
  /// Undefined for int8 codes, which are their own levels. A factor of a product that has 256 has those of FP8's E4M3.
  Tensor levels;
  /// Floats, or with `scale_levels` bytes that choose among those.
  Tensor scales;
  int64_t block = 64;
  int64_t rows = 0;
  int64_t columns = 0;
  Tensor scale_levels;
  /// Whether each scale is followed by its block's zero, which is otherwise 0.
  bool has_zeros = false;
  /// Its rows are those of this many matrices, each quantised by itself. They have equal shares of the codes, of the
  /// scales and of the scales' levels.
  int64_t members = 1;

  [[nodiscard]] bool has_four_bits() const { return levels.defined() && levels.numel() == 16; }
  [[nodiscard]] Tensor dense() const;
  /// A view, which must start at a block and stay within a member.
  [[nodiscard]] Quantized some_rows(int64_t first, int64_t count) const;
};

/// The values of the 256 codes of E4M3.
Tensor fp8_levels();

/// Some outputs of one expert, in a tensor that has those of all of a layer's experts.
struct ExpertSlice {
  int64_t expert = 0;
  int64_t experts = 1;
  int64_t first_output = 0;
  int64_t outputs = 0;

  /// The tensor is experts by outputs, and then inputs if it has any. `transposed` puts the inputs before the outputs.
  [[nodiscard]] Tensor of(const Tensor& stack, bool transposed) const {
    return stack.select(0, expert).narrow(transposed ? 1 : 0, first_output, outputs);
  }
};

/// What a weight's value is: a tensor, or a quantised matrix, which only products can read.
class Matrix {
 public:
  Matrix() = default;
  Matrix(Tensor tensor) : tensor_(std::move(tensor)) {}
  Matrix(Quantized quantized, bool transposed) : quantized_(std::move(quantized)), transposed_(transposed) {}

  [[nodiscard]] bool defined() const { return tensor_.defined() || quantized_; }
  [[nodiscard]] int64_t size(int64_t axis) const;
  /// It makes no view, which would take longer than a small product does.
  [[nodiscard]] Matrix t() && {
    transposed_ = !transposed_;
    return std::move(*this);
  }
  [[nodiscard]] Matrix t() const& { return Matrix(*this).t(); }

  /// Of a stack. A quantised one has its experts' outputs one after another.
  [[nodiscard]] Matrix slice(const ExpertSlice& slice, bool transposed) const;

  /// As it is stored.
  [[nodiscard]] double bytes() const;
  /// A new tensor when it is quantised.
  [[nodiscard]] Tensor dense() const;

  [[nodiscard]] const std::optional<Quantized>& quantized() const { return quantized_; }
  /// Undefined when it is quantised.
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  /// Whether it is the transpose of the one of those that it has.
  [[nodiscard]] bool transposed() const { return transposed_; }

  /// Whether its layer's adapter is folded into it.
  bool holds_adapter = false;

 private:
  Tensor tensor_;
  std::optional<Quantized> quantized_;
  bool transposed_ = false;
};

}  // namespace burnish
