// The innermost loop of every product: a tile of the result, summed in registers.

#if defined(BURNISH_SIMD_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_SIMD_TILE_INL_H
#undef BURNISH_SIMD_TILE_INL_H
#else
#define BURNISH_SIMD_TILE_INL_H
#endif

#include <array>

#include "ops/kernels/cpu/simd_pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {

/// Which of a left-hand side's lines are contiguous.
enum class Left { rows, columns };

/// What a word of a factor is: a float, or a pair of bf16.
enum class Word { single, pair };

/// A left-hand side as the tile reads it: words, in contiguous lines that lie `stride` apart.
struct Strip {
  const float* data = nullptr;
  int64_t stride = 0;
  int64_t depth = 0;
};

/// A slice of one term and, perhaps, a thin term after it. Their right-hand sides are packed one below the other.
using Strips = std::array<Strip, 2>;

/// What a later tile will read. This one asks for it little by little, since a burst of requests stalls the core.
struct Lookahead {
  static constexpr int64_t period = 8;
  static constexpr int64_t requests = tile_rows;

  const char* next = nullptr;
  /// In bytes: between the requests of one period of depth, and from one period to the next.
  int64_t spacing = 0;
  int64_t advance = 0;

  HWY_INLINE void request() {
    if (next == nullptr) return;
    HWY_UNROLL(6)
    for (int64_t i = 0; i < requests; ++i) request_line(next + i * spacing);
    next += advance;
  }
};

struct Tile {
  const Strips& strips;
  int64_t first_row = 0;
  const float* packed = nullptr;
  Target out;
  Lookahead ahead;
  /// Whether `out` holds whole vectors of sums to go on from, as if they had stayed in registers.
  bool resumes = false;
};

/// The rows of the right-hand side lie `right_stride` apart.
template <Word word, Left form, int64_t right_stride, int rows, int vectors>
void multiply_tile(const Tile& tile) {
  const Target& out = tile.out;
  Vector sums[rows][vectors];
  HWY_UNROLL(6)
  for (int row = 0; row < rows; ++row) {
    HWY_UNROLL(4)
    for (int v = 0; v < vectors; ++v) {
      const float* at = out.data + row * out.row_stride + v * lanes;
      sums[row][v] = tile.resumes ? hn::LoadU(floats, at) : hn::Zero(floats);
      if (!tile.resumes) hwy::Prefetch(at);
    }
  }

  Lookahead ahead = tile.ahead;
  const float* HWY_RESTRICT b = tile.packed;
  for (const Strip& strip : tile.strips) {
    if (strip.depth == 0) break;
    // A core that has a busy sibling is limited by the instructions that it issues, so no address is computed in a
    // step.
    constexpr int pointers = form == Left::rows ? rows : 1;
    const float* a[pointers];
    HWY_UNROLL(6)
    for (int row = 0; row < pointers; ++row) {
      a[row] = opaque(strip.data + (tile.first_row + row) * (form == Left::rows ? strip.stride : 1));
    }
    const int64_t stride = strip.stride;
    const auto step = [&](int64_t k) HWY_ATTR __attribute__((always_inline)) {
      Vector right[vectors];
      HWY_UNROLL(4)
      for (int v = 0; v < vectors; ++v) right[v] = hn::Load(floats, b + v * lanes);
      HWY_UNROLL(6)
      for (int row = 0; row < rows; ++row) {
        const Vector left = hn::Set(floats, form == Left::rows ? a[row % pointers][k] : a[0][row]);
        HWY_UNROLL(4)
        for (int v = 0; v < vectors; ++v) {
          sums[row][v] = word == Word::pair ? add_pair_products(left, right[v], sums[row][v])
                                            : hn::MulAdd(left, right[v], sums[row][v]);
        }
      }
      if (form == Left::columns) a[0] += stride;
      b += right_stride;
    };
    int64_t k = 0;
    for (; k + Lookahead::period <= strip.depth; k += Lookahead::period) {
      ahead.request();
      HWY_UNROLL(8)
      for (int64_t i = 0; i < Lookahead::period; ++i) step(k + i);
    }
    HWY_UNROLL(1)
    for (; k < strip.depth; ++k) step(k);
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
template <Word word = Word::single, Left form = Left::rows, int64_t right_stride = tile_columns, int rows = tile_rows,
          int vectors = tile_vectors>
HWY_INLINE void multiply_fitted_tile(const Tile& tile) {
  if constexpr (rows > 1 && vectors == tile_vectors) {
    if (tile.out.rows < rows) return multiply_fitted_tile<word, form, right_stride, rows - 1, vectors>(tile);
  }
  if constexpr (vectors > 1) {
    if (tile.out.columns <= (vectors - 1) * lanes)
      return multiply_fitted_tile<word, form, right_stride, rows, vectors - 1>(tile);
  }
  multiply_tile<word, form, right_stride, rows, vectors>(tile);
}

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
