#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "ops/kernels/settings.h"

// The single-threaded inner loops of the CPU kernels. Highway compiles them for each instruction set, and each table
// below is that of the best one that the processor has.

namespace burnish::simd {

enum class Element { f32, bf16, f16, int8, fp8, four_bits };

constexpr int64_t element_bits(Element element) {
  if (element == Element::int8 || element == Element::fp8) return 8;
  return element == Element::f32 ? 32 : element == Element::four_bits ? 4 : 16;
}

/// A view of a matrix. One of its strides is 1. Strides and the offset count elements.
struct Matrix {
  const void* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  Element element = Element::f32;
  int64_t offset = 0;
  /// For the quantised kinds, as in `Quantized`. A block of int8 codes is a row as stored. Any other is a power of two,
  /// and at least 16.
  const float* levels = nullptr;
  const void* scales = nullptr;
  int64_t block = 0;
  const float* scale_levels = nullptr;
  bool has_zeros = false;

  [[nodiscard]] Matrix transposed() const {
    Matrix view = *this;
    std::swap(view.row_stride, view.column_stride);
    return view;
  }

  /// The part that starts at this row and column.
  [[nodiscard]] Matrix from(int64_t row, int64_t column) const {
    Matrix view = *this;
    view.offset += row * row_stride + column * column_stride;
    return view;
  }
};

/// The product of `a`, with `depth` columns, and `b`, with as many rows.
struct Term {
  Matrix a;
  Matrix b;
  int64_t depth = 0;
};

/// Where a sum of products goes.
struct Target {
  float* data = nullptr;
  int64_t row_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  /// Whether to add to what is there.
  bool add = false;
};

constexpr int64_t few_rows = 32;

struct Matmul {
  /// The size of the register tile. Work is best cut at multiples of it.
  int64_t tile_rows;
  int64_t tile_columns;
  /// How many tiles' columns are packed at once.
  int64_t block_tiles;
  /// An element's rounding depends only on the terms' depths, never on how the target was cut.
  void (*multiply)(const Target& out, std::span<const Term> terms);
  /// The same bits for at most `few_rows` rows, when each right-hand side has contiguous columns, as a layer's weights
  /// have. It streams those from memory while it multiplies, which is what decoding needs.
  void (*multiply_few_rows)(const Target& out, std::span<const Term> terms);
};

const Matmul& matmul();

/// The same with both factors rounded to bf16, and sums in fp32. Few rows are summed in an order of their own.
const Matmul& bf16_matmul();
/// Whether this processor does that itself. Elsewhere it is emulated, and slower than fp32.
bool has_bf16_instruction();

/// Multiplies at most `library_rows` rows of bf16 by a panel in which each 32-bit word has two numbers of one column.
/// Strides and the depth count such words.
using LibraryTile = void (*)(const Target& out, const float* left, int64_t left_stride, const float* panel,
                             int64_t panel_stride, int64_t depth);
constexpr int64_t library_rows = 32;
/// As bf16_matmul().multiply, with that in place of its own register tile.
void multiply_bf16_by(LibraryTile library, const Target& out, std::span<const Term> terms);

/// The dropout of one row.
struct RowDropout {
  uint32_t key = 0;
  uint32_t threshold = 0;
  float factor = 1;
};

struct RowScore {
  float log_prob;
  float entropy;
  int64_t top_token;
  float mean_logit;
  float collision;
};

struct RowDivergence {
  float divergence;
  float entropy;
};

/// The bits of a bf16 number.
enum class Bf16 : uint16_t {};

/// The loops on what is kept as a product's factor. They round as they store.
template <class Stored>
struct FactorRows {
  void (*round)(Stored* y, const float* x, int64_t n);
  void (*glu)(Stored* y, const float* gate, const float* up, int64_t n, GateCurve curve);
  void (*glu_backward)(Stored* dgate, Stored* dup, const float* grad, const Stored* gate, const Stored* up, int64_t n,
                       GateCurve curve);
  void (*drop)(Stored* y, const Stored* x, int64_t n, RowDropout dropout);
};

/// Loops over one contiguous row of `n` floats. A null pointer stands for an absent optional tensor.
struct Rows {
  void (*normalize)(float* y, const float* x, const float* gain, const float* bias, int64_t n, NormSettings settings);
  void (*normalize_backward)(float* dx, float* gain_gradient, const float* grad, const float* x, const float* gain,
                             int64_t n, NormSettings settings);
  /// `x` and `y` have 2 * `n` elements.
  void (*rotate)(float* y, const float* x, const float* cos, const float* sin, int64_t n);
  FactorRows<float> exact;
  FactorRows<Bf16> rounded;
  void (*add)(float* y, const float* a, const float* b, int64_t n);
  void (*scale)(float* x, int64_t n, float factor);
  float (*dot)(const float* x, const float* y, int64_t n);
  float (*maximum)(const float* x, int64_t n);
  /// x = exp(x * scale - shift); returns the sum.
  float (*exponentiate)(float* x, int64_t n, float scale, float shift);
  /// As Kernels::score.
  RowScore (*score)(float* logits, int64_t n, int64_t target, const float* grad);
  /// As Kernels::diverge.
  RowDivergence (*diverge)(float* logits, float* teacher, int64_t n, double beta, const float* grad);
  void (*adamw)(float* weight, const float* gradient, float* mean, float* variance, int64_t n, const AdamWStep& step);
};

const Rows& rows();

}  // namespace burnish::simd
