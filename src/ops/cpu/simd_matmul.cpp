// A sum of matrix products, in three levels. A block of the right-hand side is widened to fp32 and packed so that it
// stays in the second-level cache; a strip of the left-hand side stays in the first; a tile of the result stays in
// registers. Thin terms, such as LoRA's, join the tile of the term before them, and so cost no pass over the result.

#include <algorithm>
#include <array>
#include <vector>

#include "ops/cpu/simd.h"
#include "ops/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_matmul.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/aligned_allocator.h>
#include <hwy/cache_control.h>
#include "ops/cpu/simd_pack-inl.h"
#include "ops/cpu/simd_few_rows-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {
namespace {

// Processors with the widest vectors have the larger second-level caches.
constexpr int64_t block_columns = lanes == 16 ? 192 : 144;
constexpr int64_t block_rows = 48;
// Not a multiple of 1,024 floats, so that packed rows fall into different cache sets.
constexpr int64_t max_depth = slice_depth + thin_depth + 16;

/// The rows of a left-hand side as the tile reads them: fp32, and contiguous.
struct Strip {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t depth = 0;
};

/// A slice of one term and, perhaps, a thin term after it. Their right-hand sides are packed one below the other.
using Strips = std::array<Strip, 2>;

template <int rows, int vectors>
void multiply_tile(const Strips& strips, int64_t first_row, const float* HWY_RESTRICT b, const Target& out) {
  Vector sums[rows][vectors];
  HWY_UNROLL(6)
  for (int row = 0; row < rows; ++row) {
    HWY_UNROLL(4)
    for (int v = 0; v < vectors; ++v) {
      sums[row][v] = hn::Zero(floats);
      hwy::Prefetch(out.data + row * out.row_stride + v * lanes);
    }
  }

  for (const auto& [data, stride, depth] : strips) {
    if (depth == 0) break;
    const float* HWY_RESTRICT a = data + first_row * stride;
    HWY_UNROLL(2)
    for (int64_t k = 0; k < depth; ++k, b += tile_columns) {
      Vector right[vectors];
      HWY_UNROLL(4)
      for (int v = 0; v < vectors; ++v) right[v] = hn::Load(floats, b + v * lanes);
      HWY_UNROLL(6)
      for (int row = 0; row < rows; ++row) {
        const Vector left = hn::Set(floats, a[row * stride + k]);
        HWY_UNROLL(4)
        for (int v = 0; v < vectors; ++v) sums[row][v] = hn::MulAdd(left, right[v], sums[row][v]);
      }
    }
  }

  const int64_t last_lanes = out.columns - (vectors - 1) * lanes;
  HWY_UNROLL(6)
  for (int row = 0; row < rows; ++row) {
    HWY_UNROLL(4)
    for (int v = 0; v < vectors; ++v) {
      float* to = out.data + row * out.row_stride + v * lanes;
      if (v + 1 < vectors || last_lanes == lanes) {
        hn::StoreU(out.add ? hn::Add(sums[row][v], hn::LoadU(floats, to)) : sums[row][v], floats, to);
      } else {
        const Vector sum = out.add ? hn::Add(sums[row][v], hn::LoadN(floats, to, last_lanes)) : sums[row][v];
        hn::StoreN(sum, floats, to, last_lanes);
      }
    }
  }
}

/// Picks the tile that has just the rows and vectors that are left.
template <int rows = tile_rows, int vectors = tile_vectors>
HWY_INLINE void multiply_fitted_tile(const Strips& strips, int64_t first_row, const float* b, const Target& out) {
  if constexpr (rows > 1 && vectors == tile_vectors) {
    if (out.rows < rows) return multiply_fitted_tile<rows - 1, vectors>(strips, first_row, b, out);
  }
  if constexpr (vectors > 1) {
    if (out.columns <= (vectors - 1) * lanes) return multiply_fitted_tile<rows, vectors - 1>(strips, first_row, b, out);
  }
  multiply_tile<rows, vectors>(strips, first_row, b, out);
}

struct Scratch {
  alignas(HWY_ALIGNMENT) std::array<float, max_depth * block_columns> right;
  alignas(HWY_ALIGNMENT) std::array<std::array<float, block_rows * max_depth>, 2> left;
};

/// One block of columns by one slice of depth, for all rows.
void multiply_block(const Target& out, const std::array<Term, 2>& terms, Scratch& scratch) {
  const int64_t panel_size = (terms[0].depth + terms[1].depth) * tile_columns;
  float* right = scratch.right.data();
  pack(terms[0].b, terms[0].depth, out.columns, {right, tile_columns, panel_size});
  pack(terms[1].b, terms[1].depth, out.columns, {right + terms[0].depth * tile_columns, tile_columns, panel_size});

  for (int64_t top = 0; top < out.rows; top += block_rows) {
    const int64_t rows = std::min(block_rows, out.rows - top);
    Strips strips;
    for (size_t i = 0; i < terms.size() && terms[i].depth > 0; ++i) {
      const Matrix a = terms[i].a.from(top, 0);
      if (a.element == Element::f32 && a.column_stride == 1) {
        strips[i] = {static_cast<const float*>(a.data) + a.offset, a.row_stride, terms[i].depth};
      } else {
        pack(a, rows, terms[i].depth, {scratch.left[i].data(), max_depth, tile_columns});
        strips[i] = {scratch.left[i].data(), max_depth, terms[i].depth};
      }
    }
    for (int64_t row = 0; row < rows; row += tile_rows) {
      for (int64_t column = 0; column < out.columns; column += tile_columns) {
        const Target tile{out.data + (top + row) * out.row_stride + column, out.row_stride, rows - row,
                          std::min(tile_columns, out.columns - column), out.add};
        multiply_fitted_tile(strips, row, right + column / tile_columns * panel_size, tile);
      }
    }
  }
}

void multiply(const Target& out, std::span<const Term> terms) {
  thread_local const auto scratch = hwy::MakeUniqueAligned<Scratch>();

  for (int64_t column = 0; column < out.columns; column += block_columns) {
    Target block{out.data + column, out.row_stride, out.rows, std::min(block_columns, out.columns - column), out.add};
    for_each_slice(terms, [&](std::array<Term, 2> slice) HWY_ATTR {
      for (Term& term : slice) term.b = term.b.from(0, column);
      multiply_block(block, slice, *scratch);
      block.add = true;
    });
  }
}

}  // namespace

const Matmul* matmul_table() {
  static constexpr Matmul table{tile_rows, tile_columns, block_columns / tile_columns, multiply, multiply_few_rows};
  return &table;
}

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::simd {

HWY_EXPORT(matmul_table);

const Matmul& matmul() { return *HWY_DYNAMIC_DISPATCH(matmul_table)(); }

}  // namespace burnish::simd
#endif
