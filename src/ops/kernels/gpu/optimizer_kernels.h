#pragma once

#include <cmath>

#include "ops/kernels/gpu/team.h"

// Kernels over many fp32 tensors at once. An adapter has hundreds, each of which is quicker to update than to launch.

namespace burnish::gpu {

/// One of those tensors, cut into chunks that are the rows of the launch.
struct Chunked {
  static constexpr int chunk = 8192;

  /// SumOfSquares has only the gradient.
  float* weight;
  const float* gradient;
  float* mean;
  float* variance;
  int64_t count;
  uint32_t first_row;
  /// The factor by which the weight decays.
  float decay;
};

struct ChunkTable {
  const Chunked* tensors;
  int count;

  struct Chunk {
    Chunked tensor;
    /// Both in packs.
    int64_t start;
    int packs;
  };

  template <class P>
  [[nodiscard]] C10_HOST_DEVICE Chunk at(uint32_t row) const {
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      (tensors[middle].first_row <= row ? low : high) = middle;
    }
    const Chunked tensor = tensors[low];
    const int64_t start = int64_t{row - tensor.first_row} * Chunked::chunk;
    const int64_t left = tensor.count - start;
    return {tensor, start / P::size, static_cast<int>(left < Chunked::chunk ? left : Chunked::chunk) / P::size};
  }
};

struct AdamW {
  static constexpr Rows rows = Rows::wide;

  ChunkTable table;
  float gradient_scale;
  /// One less each beta.
  float mean_rate;
  float variance_rate;
  /// Both with their bias corrections.
  float step_size;
  float variance_scale;
  float epsilon;

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t row) const {
    using Floats = typename P::Floats;
    const ChunkTable::Chunk chunk = table.at<P>(row);
    const Chunked& tensor = chunk.tensor;
    for (int64_t i = chunk.start + team.member(); i < chunk.start + chunk.packs; i += team.size()) {
      const Floats gradient = Floats::load(tensor.gradient, i);
      Floats weight = Floats::load(tensor.weight, i);
      Floats mean = Floats::load(tensor.mean, i);
      Floats variance = Floats::load(tensor.variance, i);
      Floats::each([&](int j) {
        const float clipped = gradient[j] * gradient_scale;
        const float m = mean.values[j] += mean_rate * (clipped - mean[j]);
        const float v = variance.values[j] += variance_rate * (clipped * clipped - variance[j]);
        weight.values[j] = weight[j] * tensor.decay - step_size * m / (sqrtf(v * variance_scale) + epsilon);
      });
      weight.store(tensor.weight, i);
      mean.store(tensor.mean, i);
      variance.store(tensor.variance, i);
    }
  }
};

/// Of each chunk.
struct SumOfSquares {
  static constexpr Rows rows = Rows::wide;

  ChunkTable table;
  float* sums;

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t row) const {
    const ChunkTable::Chunk chunk = table.at<P>(row);
    typename Team::Sum sum = 0;
    for_elements(team, reinterpret_cast<const typename P::Floats*>(chunk.tensor.gradient) + chunk.start, chunk.packs,
                 [&](int, float x) { sum += x * x; });
    const float total = team.sum(sum);
    if (team.member() == 0) sums[row] = total;
  }
};

}  // namespace burnish::gpu
