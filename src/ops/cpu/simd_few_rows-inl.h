// Products with few rows, as in decoding. Packing the weights would cost as much as using them, so the roles are
// swapped: the rows are packed, across the lanes, and each weight is widened and broadcast as it streams past.

#if defined(BURNISH_SIMD_FEW_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_SIMD_FEW_ROWS_INL_H
#undef BURNISH_SIMD_FEW_ROWS_INL_H
#else
#define BURNISH_SIMD_FEW_ROWS_INL_H
#endif

#include <vector>

#include <hwy/aligned_allocator.h>

#include "ops/cpu/simd_pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {

/// The sums for `outputs` columns of the result, with its rows across `vectors` vectors.
template <int outputs, int vectors>
struct FewRowsTile {
  static constexpr int64_t chunk = 32;
  using Chunk = std::array<std::array<float, chunk>, outputs>;
  using Sums = std::array<std::array<Vector, vectors>, outputs>;

  Sums sums;

  /// `packed` has `vectors` vectors for each unit of depth. Columns past `count` repeat the last.
  template <class Reader>
  HWY_NOINLINE void add(const Reader& read, const Matrix& b, int64_t count, int64_t depth,
                        const float* HWY_RESTRICT packed) {
    std::array<int64_t, outputs> starts{};
    for (int i = 0; i < outputs; ++i) starts[i] = b.offset + std::min<int64_t>(i, count - 1) * b.column_stride;
    // One chunk is widened while the one before it is used, so that no broadcast waits for a store.
    alignas(HWY_ALIGNMENT) std::array<Chunk, 2> wide;
    const int64_t ahead = outputs * b.column_stride;
    const auto widen = [&](int64_t from) HWY_ATTR __attribute__((always_inline)) {
      Chunk& to = wide[from / chunk % 2];
      HWY_UNROLL(12)
      for (int i = 0; i < outputs; ++i) {
        for (int64_t k = 0; k < chunk; k += Reader::per_line) read.prefetch(starts[i] + from + k + ahead);
        for (int64_t k = 0; k < chunk; k += lanes) hn::Store(read(starts[i] + from + k, lanes), floats, &to[i][k]);
      }
    };
    // With the ragged end apart, this loop has no branch, and its sums stay in registers.
    const int64_t whole = depth / chunk * chunk;
    Sums running = sums;
    if (whole > 0) widen(0);
    for (int64_t done = 0; done + chunk < whole; done += chunk) {
      widen(done + chunk);
      accumulate(running, wide[done / chunk % 2], packed + done * vectors * lanes, chunk);
    }
    if (whole > 0)
      accumulate(running, wide[(whole / chunk - 1) % 2], packed + (whole - chunk) * vectors * lanes, chunk);
    sums = running;
    if (whole == depth) return;
    for (int64_t k = 0; whole + k < depth; k += lanes) {
      for (int i = 0; i < outputs; ++i) {
        hn::Store(read(starts[i] + whole + k, std::min(lanes, depth - whole - k)), floats, &wide[0][i][k]);
      }
    }
    accumulate(sums, wide[0], packed + whole * vectors * lanes, depth - whole);
  }

  static HWY_INLINE void accumulate(Sums& totals, const Chunk& weights, const float* HWY_RESTRICT packed,
                                    int64_t depth) {
    HWY_UNROLL(4)
    for (int64_t k = 0; k < depth; ++k, packed += vectors * lanes) {
      std::array<Vector, vectors> rows{};
      for (int v = 0; v < vectors; ++v) rows[v] = hn::Load(floats, packed + v * lanes);
      HWY_UNROLL(12)
      for (int i = 0; i < outputs; ++i) {
        const Vector weight = hn::Set(floats, weights[i][k]);
        for (int v = 0; v < vectors; ++v) totals[i][v] = hn::MulAdd(weight, rows[v], totals[i][v]);
      }
    }
  }
};

/// A slice of depth, whose left-hand sides are packed one below the other, in panels of two vectors or of one.
struct PackedSlice {
  std::array<Term, 2> terms;
  float* packed = nullptr;

  [[nodiscard]] int64_t depth() const { return terms[0].depth + terms[1].depth; }
};

/// Up to twelve columns of the result, from `column` on, for the rows of the panel that starts at `top`.
template <int vectors>
HWY_NOINLINE void multiply_panel(const Target& out, std::span<const PackedSlice> slices, int64_t top, int64_t column) {
  constexpr int outputs = 12 / vectors;
  const int64_t rows = std::min(vectors * lanes, out.rows - top);
  for (int64_t first = column; first < std::min(column + 12, out.columns); first += outputs) {
    const int64_t count = std::min<int64_t>(outputs, out.columns - first);
    float* const corner = out.data + top * out.row_stride + first;
    alignas(HWY_ALIGNMENT) std::array<std::array<float, vectors * lanes>, outputs> totals{};
    for (int64_t row = 0; out.add && row < rows; ++row) {
      for (int64_t i = 0; i < count; ++i) totals[i][row] = corner[row * out.row_stride + i];
    }
    for (const PackedSlice& slice : slices) {
      FewRowsTile<outputs, vectors> tile{};
      const float* packed = slice.packed + top * slice.depth();
      for (const Term& term : slice.terms) {
        if (term.depth == 0) break;
        with_reader(term.b, [&](const auto& read) HWY_ATTR __attribute__((always_inline)) {
          tile.add(read, term.b.from(0, first), count, term.depth, packed);
        });
        packed += term.depth * vectors * lanes;
      }
      HWY_UNROLL(12)
      for (int i = 0; i < outputs; ++i) {
        for (int v = 0; v < vectors; ++v) {
          hn::Store(tile.sums[i][v] + hn::Load(floats, &totals[i][v * lanes]), floats, &totals[i][v * lanes]);
        }
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < count; ++i) corner[row * out.row_stride + i] = totals[i][row];
    }
  }
}

inline void multiply_few_rows(const Target& out, std::span<const Term> terms) {
  constexpr int64_t panel_rows = 2 * lanes;
  const int64_t padded_rows = hwy::DivCeil(out.rows, lanes) * lanes;
  thread_local hwy::AlignedVector<float> scratch;
  size_t size = 0;
  for (const Term& term : terms) size += term.depth * padded_rows;
  if (scratch.size() < size) scratch.resize(size);

  std::vector<PackedSlice> slices;
  float* next = scratch.data();
  for_each_slice(terms, [&](const std::array<Term, 2>& slice) HWY_ATTR {
    slices.push_back({slice, next});
    for (int64_t top = 0; top < out.rows; top += panel_rows) {
      const int64_t width = std::min(panel_rows, padded_rows - top);
      for (const Term& term : slice) {
        if (term.depth == 0) break;
        pack(term.a.from(top, 0).transposed(), term.depth, std::min(width, out.rows - top), {next, width, 0});
        next += term.depth * width;
      }
    }
  });
  for (int64_t column = 0; column < out.columns; column += 12) {
    for (int64_t top = 0; top < out.rows; top += panel_rows) {
      (padded_rows - top > lanes ? multiply_panel<2> : multiply_panel<1>)(out, slices, top, column);
    }
  }
}

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
