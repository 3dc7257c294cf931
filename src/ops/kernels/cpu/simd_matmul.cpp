// A sum of matrix products, in three levels. A block of the right-hand side is widened to fp32 and packed so that it
// stays in the second-level cache; a strip of the left-hand side stays in the first; a tile of the result stays in
// registers. Thin terms, such as LoRA's, join the tile of the term before them, and so cost no pass over the result.
// With few rows, memory is the limit, so a block is one tile wide and the next is fetched while it is multiplied.

#include <algorithm>
#include <array>
#include <utility>

#include "ops/kernels/cpu/simd.h"
#include "ops/kernels/cpu/simd_targets.h"
#include "ops/kernels/cpu/work_stealing.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/cpu/simd_matmul.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/aligned_allocator.h>
#include <hwy/cache_control.h>
#include "ops/kernels/cpu/simd_pack-inl.h"
#include "ops/kernels/cpu/simd_tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {
namespace {

// Processors with the widest vectors have the larger second-level caches.
constexpr int64_t block_columns = lanes == 16 ? 192 : 144;
constexpr int64_t block_rows = 48;
constexpr int64_t cache_line = 64;
// Not a multiple of 1,024 floats, so that packed rows fall into different cache sets.
constexpr int64_t max_depth = slice_depth + thin_depth + 16;

struct Scratch {
  alignas(HWY_ALIGNMENT) std::array<float, max_depth * block_columns> right;
  alignas(HWY_ALIGNMENT) std::array<std::array<float, block_rows * max_depth>, 2> left;
};

Scratch& own_scratch() {
  thread_local const auto scratch = hwy::MakeUniqueAligned<Scratch>();
  return *scratch;
}

/// Up to `block_rows` rows: where they lie if the tile can read them so, and otherwise copied to `spare`.
Strip strip_of(const Matrix& a, int64_t rows, int64_t depth, float* spare) {
  if (a.element == Element::f32 && a.column_stride == 1)
    return {static_cast<const float*>(a.data) + a.offset, a.row_stride, depth};
  pack(a, rows, depth, {spare, max_depth, tile_columns});
  return {spare, max_depth, depth};
}

const char* address_of(const Matrix& x) {
  return static_cast<const char*>(x.data) + x.offset * element_bits(x.element) / 8;
}

Lookahead rows_after(const Strip& strip, int64_t row) {
  constexpr int64_t bytes = sizeof(float);
  return {reinterpret_cast<const char*>(strip.data + (row + tile_rows) * strip.stride), strip.stride * bytes,
          Lookahead::period * bytes};
}

/// The part of a transposed left-hand side's next block that falls to this tile's strip. Packing would wait for it.
Lookahead block_after(const Term& term, int64_t top, int64_t row) {
  static_assert(block_rows / tile_rows == Lookahead::period);
  const int64_t bytes = element_bits(term.a.element) / 8;
  return {address_of(term.a.from(top + block_rows, row / tile_rows * term.depth / Lookahead::period)),
          (block_rows - 1) * bytes / (Lookahead::requests - 1), term.a.column_stride * bytes};
}

/// One block of columns by one slice of depth, for all rows.
void multiply_block(const Target& out, const std::array<Term, 2>& terms) {
  const int64_t panel_size = (terms[0].depth + terms[1].depth) * tile_columns;
  float* const right = own_scratch().right.data();
  pack(terms[0].b, terms[0].depth, out.columns, {right, tile_columns, panel_size});
  pack(terms[1].b, terms[1].depth, out.columns, {right + terms[0].depth * tile_columns, tile_columns, panel_size});

  cpu::stealable_loop(hwy::DivCeil(out.rows, block_rows), [&](int64_t turn) HWY_ATTR {
    const int64_t top = turn * block_rows;
    const int64_t rows = std::min(block_rows, out.rows - top);
    Strips strips;
    for (size_t i = 0; i < terms.size() && terms[i].depth > 0; ++i) {
      strips[i] = strip_of(terms[i].a.from(top, 0), rows, terms[i].depth, own_scratch().left[i].data());
    }
    for (int64_t row = 0; row < rows; row += tile_rows) {
      // A thin product waits for its rows. A wider one gives the processor time to find them.
      Lookahead ahead = terms[0].a.column_stride != 1
                            ? (top + rows < out.rows ? block_after(terms[0], top, row) : Lookahead())
                        : out.columns <= 2 * lanes ? rows_after(strips[0], row)
                                                   : Lookahead();
      for (int64_t column = 0; column < out.columns; column += tile_columns) {
        const Target part{out.data + (top + row) * out.row_stride + column, out.row_stride, rows - row,
                          std::min(tile_columns, out.columns - column), out.add};
        multiply_fitted_tile({strips, row, right + column / tile_columns * panel_size, part, std::exchange(ahead, {})});
      }
    }
  });
}

void multiply(const Target& out, std::span<const Term> terms) {
  for (int64_t column = 0; column < out.columns; column += block_columns) {
    Target block{out.data + column, out.row_stride, out.rows, std::min(block_columns, out.columns - column), out.add};
    for_each_slice(terms, [&](std::array<Term, 2> slice) HWY_ATTR {
      for (Term& term : slice) term.b = term.b.from(0, column);
      multiply_block(block, slice);
      block.add = true;
    });
  }
}

/// Goes on with the sums of one panel of columns. The weights are packed in chunks that stay in the first-level cache.
void resume_panel(const Target& sums, const Term& term, int64_t columns, const char*& upcoming, Scratch& scratch) {
  constexpr int64_t chunk = 4096 / tile_columns;
  float* right = scratch.right.data();
  for (int64_t done = 0; done < term.depth; done += chunk) {
    const int64_t depth = std::min(chunk, term.depth - done);
    pack(term.b.from(done, 0), depth, columns, {right, tile_columns, 0}, Cached::yes);
    const Strips strips = {strip_of(term.a.from(0, done), sums.rows, depth, scratch.left[0].data())};

    // The tiles ask for as much of the next panel as this chunk is of this one.
    const char* const end = upcoming + depth * tile_columns * element_bits(term.b.element) / 8;
    const int64_t requests = hwy::DivCeil(depth, Lookahead::period) * Lookahead::requests;
    const int64_t spacing = std::min(cache_line, (end - upcoming) / (requests * hwy::DivCeil(sums.rows, tile_rows)));
    for (int64_t row = 0; row < sums.rows; row += tile_rows, upcoming += requests * spacing) {
      const Target part{sums.data + row * tile_columns, tile_columns, sums.rows - row, sums.columns};
      multiply_fitted_tile({strips, row, right, part, {upcoming, spacing, spacing * Lookahead::requests}, true});
    }
    for (; upcoming < end; upcoming += cache_line) request_line(upcoming);
    upcoming = end;
  }
}

void multiply_few_rows(const Target& out, std::span<const Term> terms) {
  static_assert(few_rows <= block_rows);
  Scratch& scratch = own_scratch();
  alignas(HWY_ALIGNMENT) std::array<float, few_rows * tile_columns> totals;
  for (int64_t column = 0; column < out.columns; column += tile_columns) {
    const int64_t columns = std::min(tile_columns, out.columns - column);
    const Target sums{totals.data(), tile_columns, out.rows, hwy::DivCeil(columns, lanes) * lanes};
    // A weight's panels follow each other in memory.
    const char* upcoming = address_of(terms[0].b.from(0, column + tile_columns));
    bool adds = out.add;
    for_each_slice(terms, [&](const std::array<Term, 2>& slice) HWY_ATTR {
      std::fill_n(sums.data, out.rows * tile_columns, 0.0F);
      for (const Term& term : slice)
        resume_panel(sums, {term.a, term.b.from(0, column), term.depth}, columns, upcoming, scratch);
      for (int64_t row = 0; row < out.rows; ++row) {
        float* to = out.data + row * out.row_stride + column;
        for (int64_t i = 0; i < columns; i += lanes) {
          const Vector sum = hn::Load(floats, sums.data + row * tile_columns + i);
          hn::StoreN(adds ? sum + hn::LoadN(floats, to + i, columns - i) : sum, floats, to + i, columns - i);
        }
      }
      adds = true;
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
