#pragma once

#include <optional>
#include <utility>

#include "ops/tensor.h"

namespace burnish {

/// A matrix as codes and scales. Element i, counted along the rows, is level(code i) * scales[i / block].
struct Quantized {
  /// With 16 levels, two to a byte and the first in its high bits. With 256, one to a byte.
  Tensor codes;
  /// Undefined for int8 codes, which are their own levels.
  Tensor levels;
  Tensor scales;
  int64_t block = 64;
  int64_t rows = 0;
  int64_t columns = 0;

  [[nodiscard]] Tensor dense() const;
};

/// What a weight's value is: a tensor, or a quantised matrix, which only products can read.
class Matrix {
 public:
  Matrix() = default;
  Matrix(Tensor tensor) : tensor_(std::move(tensor)) {}
  Matrix(Quantized quantized, bool transposed) : quantized_(std::move(quantized)), transposed_(transposed) {}

  [[nodiscard]] bool defined() const { return tensor_.defined() || quantized_; }
  [[nodiscard]] int64_t size(int64_t axis) const;
  [[nodiscard]] Matrix t() const { return quantized_ ? Matrix(*quantized_, !transposed_) : tensor_.t(); }

  /// As it is stored.
  [[nodiscard]] double bytes() const;
  /// A new tensor when it is quantised.
  [[nodiscard]] Tensor dense() const;

  [[nodiscard]] const std::optional<Quantized>& quantized() const { return quantized_; }
  /// Whether it is the transpose of `quantized`.
  [[nodiscard]] bool transposed() const { return transposed_; }

 private:
  Tensor tensor_;
  std::optional<Quantized> quantized_;
  bool transposed_ = false;
};

}  // namespace burnish
