#pragma once

#include <cstdint>
#include <span>

#include "ops/kernels/cpu/simd.h"
#include "ops/spans.h"

namespace burnish::simd {

/// One head of a tensor of shape (rows, heads, width).
struct Head {
  float* data = nullptr;
  int64_t stride = 0;

  [[nodiscard]] float* row(int64_t index) const { return data + index * stride; }
};

/// The same of keys or values, which a cache may have in bf16.
struct KeyHead {
  const void* data = nullptr;
  int64_t stride = 0;
  Element element = Element::f32;

  [[nodiscard]] const char* address(int64_t row, int64_t column = 0) const {
    return static_cast<const char*>(data) + (row * stride + column) * element_bits(element) / 8;
  }
  [[nodiscard]] KeyHead from(int64_t row) const { return {address(row), stride, element}; }
};

constexpr int64_t tile_queries = 64;

/// Up to `tile_queries` queries of one head, and all the keys of their span.
struct QueryTile {
  Run queries;
  std::span<const Run> keys;
  int64_t width = 0;
  float scale = 1;
  /// The soft cap on scores before they are scaled, or 0.
  float cap = 0;
  Visibility visibility;
  Head q;
  KeyHead k;
  KeyHead v;
  Head out;
  /// One for each query: the log of its softmax's denominator.
  Head log_sums;
  /// That of each query. Empty when nothing is dropped.
  std::span<const RowDropout> dropouts;
  /// Whether its products, other than the scores, round their factors. Those of a lone query never do.
  bool in_bf16 = false;
  /// The positions that the tile has where no rank's share cuts it. Keys are taken in the same steps as there, since
  /// those decide the rounding.
  Run whole;
};

/// That of the queries is written. Those of the keys and values are added to.
struct HeadGradients {
  Head out;
  Head q;
  Head k;
  Head v;
  /// The gradients of the span's first run of keys go so many rows further than those keys lie.
  int64_t root_shift = 0;
};

struct Attention {
  void (*forward)(const QueryTile& tile);
  void (*backward)(const QueryTile& tile, const HeadGradients& gradients);
};

const Attention& attention();

/// The forward pass of a lone query without dropout, as in decoding, which would leave all lanes of a tile but one
/// idle. It does `groups` heads of keys from the tile's on, each with its `sharing` heads of queries.
void attend_alone(const QueryTile& tile, int64_t groups, int64_t sharing);

}  // namespace burnish::simd
