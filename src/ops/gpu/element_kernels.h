#pragma once

#include <cmath>

#include "ops/dropout_hash.h"
#include "ops/gpu/array.h"

// Kernels that are called once for each index, by any thread. They compile for the GPU and for the host alike.

namespace burnish::gpu {

/// Two neighbouring elements of a Quantized.
struct Dequantize {
  Array out;
  const uint8_t* codes;
  /// 16 of them; null for int8 codes.
  const float* levels;
  const float* scales;
  int64_t block;
  int64_t count;

  C10_HOST_DEVICE void operator()(int64_t pair) const {
    for (int64_t i = 2 * pair; i < 2 * pair + 2 && i < count; ++i) {
      const float unit = levels == nullptr ? static_cast<float>(static_cast<int8_t>(codes[i]))
                                           : levels[i % 2 == 0 ? codes[pair] >> 4 : codes[pair] & 15];
      // A GPU divides 64-bit integers in software.
      const int64_t scale = count >> 32 == 0 ? static_cast<uint32_t>(i) / static_cast<uint32_t>(block) : i / block;
      out.set(i, unit * scales[scale]);
    }
  }
};

/// One pair of channels of one head.
struct Rotate {
  Array y;
  Array x;
  const float* cos;
  const float* sin;
  int64_t heads;
  int64_t half;

  C10_HOST_DEVICE void operator()(int64_t pair) const {
    const int64_t head = pair / half;
    const int64_t first = pair + head * half;
    const int64_t angle = head / heads * half + (pair - head * half);
    const float a = x[first];
    const float b = x[first + half];
    y.set(first, a * cos[angle] - b * sin[angle]);
    y.set(first + half, b * cos[angle] + a * sin[angle]);
  }
};

C10_HOST_DEVICE inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

struct Swiglu {
  Array y;
  Array gate;
  Array up;

  C10_HOST_DEVICE void operator()(int64_t i) const { y.set(i, gate[i] * sigmoid(gate[i]) * up[i]); }
};

struct SwigluBackward {
  Array grad_gate;
  Array grad_up;
  Array grad;
  Array gate;
  Array up;

  C10_HOST_DEVICE void operator()(int64_t i) const {
    const float x = gate[i];
    const float open = sigmoid(x);
    grad_gate.set(i, grad[i] * up[i] * open * (1 + x * (1 - open)));
    grad_up.set(i, grad[i] * x * open);
  }
};

struct Drop {
  Array y;
  Array x;
  const int64_t* keys;
  int64_t width;
  uint32_t site;
  uint32_t threshold;
  float factor;

  C10_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t row = i / width;
    const uint32_t key = dropout_hash::row_key(static_cast<uint32_t>(keys[row]), site);
    const uint32_t draw = dropout_hash::mix(key ^ static_cast<uint32_t>(i - row * width) * dropout_hash::stride);
    y.set(i, x[i] * (draw >= threshold ? factor : 0));
  }
};

struct AdamW {
  float* weight;
  const float* gradient;
  float* mean;
  float* variance;
  float gradient_scale;
  /// One less each beta.
  float mean_rate;
  float variance_rate;
  /// Both with their bias corrections.
  float step_size;
  float variance_scale;
  float epsilon;
  float decay;

  C10_HOST_DEVICE void operator()(int64_t i) const {
    const float clipped = gradient[i] * gradient_scale;
    const float m = mean[i] += mean_rate * (clipped - mean[i]);
    const float v = variance[i] += variance_rate * (clipped * clipped - variance[i]);
    weight[i] = weight[i] * decay - step_size * m / (sqrtf(v * variance_scale) + epsilon);
  }
};

/// One column's part of a norm's gain gradient, over one run of rows. Summing those apart needs no atomics.
struct GainGradient {
  static constexpr int64_t run = 32;

  float* parts;
  Array grad;
  Array x;
  /// Each row's mean and factor, from NormalizeBackward.
  const float* moments;
  int64_t rows;
  int64_t width;

  C10_HOST_DEVICE void operator()(int64_t part) const {
    const int64_t first = part / width * run;
    float sum = 0;
    for (int64_t row = first, i = first * width + part % width; row < first + run && row < rows; ++row, i += width) {
      sum += grad[i] * (x[i] - moments[2 * row]) * moments[2 * row + 1];
    }
    parts[part] = sum;
  }
};

}  // namespace burnish::gpu
