#pragma once

#include <array>
#include <cstdint>

namespace burnish::simd {

/// One token's part of a convolution, on `channels` of its channels.
struct ConvolutionRow {
  static constexpr int64_t most_taps = 4;

  /// What each tap reads; null before a sequence's start.
  std::array<const float*, most_taps> x{};
  int64_t count = 0;
  /// The taps lie `stride` apart.
  const float* taps = nullptr;
  int64_t stride = 0;
  const float* bias = nullptr;
  int64_t channels = 0;
  bool then_silu = false;
};

/// What its backward pass adds to, in the same arrangement.
struct ConvolutionSums {
  std::array<float*, ConvolutionRow::most_taps> x{};
  float* taps = nullptr;
  float* bias = nullptr;
};

/// One token of the delta rule, in one head.
struct DeltaStep {
  /// They may be the same.
  const float* before;
  float* after;
  const float* q;
  const float* k;
  const float* v;
  float kept;
  float beta;
  int64_t key_width;
  int64_t value_width;
  float* out;
};

struct Recurrent {
  void (*convolve)(float* y, const ConvolutionRow& row);
  void (*convolve_backward)(const ConvolutionSums& sums, const float* grad, const ConvolutionRow& row);
  void (*delta_step)(const DeltaStep& step);
  /// y = a x + b z, where `y` may be either of the others.
  void (*combine)(float* y, float a, const float* x, float b, const float* z, int64_t n);
  /// Subtracts from `y` each of some rows times its weight. The weights lie `weight_stride` apart.
  void (*subtract_rows)(float* y, const float* weights, int64_t weight_stride, const float* rows, int64_t count,
                        int64_t n);
};

const Recurrent& recurrent();

}  // namespace burnish::simd
