// Copies parts of a matrix, in any stored form, into the fp32 panels that a product's register tile reads.

#if defined(BURNISH_SIMD_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_SIMD_PACK_INL_H
#undef BURNISH_SIMD_PACK_INL_H
#else
#define BURNISH_SIMD_PACK_INL_H
#endif

#include <algorithm>
#include <array>
#include <bit>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "ops/kernels/cpu/simd.h"
#include "ops/kernels/cpu/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {

constexpr int tile_rows = 6;
// Four where there are 32 vector registers, and two where there are 16.
constexpr int tile_vectors = HWY_ARCH_X86 && lanes < 16 ? 2 : 4;
constexpr int64_t tile_columns = tile_vectors * lanes;

/// Into the second-level cache, which has many more requests in flight than the first.
HWY_INLINE void request_line(const void* at) { __builtin_prefetch(at, 0, 2); }

/// Keeps a pointer in a register. The compiler would otherwise work it out again at each use, from others that it
/// spills.
template <class Stored>
HWY_INLINE const Stored* opaque(const Stored* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

// A reader widens `count` stored elements, from element `at` on, to one vector. Any lanes left over are zero.

template <class Stored>
struct FloatReader {
  const Stored* data;

  explicit FloatReader(const Matrix& matrix) : data(static_cast<const Stored*>(matrix.data)) {}

  HWY_INLINE void prefetch(int64_t at) const { hwy::Prefetch(data + at); }

  HWY_INLINE Vector operator()(int64_t at, int64_t count) const {
    const hn::Rebind<Stored, Floats> stored;
    const auto loaded = count == lanes ? hn::LoadU(stored, data + at) : hn::LoadN(stored, data + at, count);
    if constexpr (std::is_same_v<Stored, float>) {
      return loaded;
    } else {
      return hn::PromoteTo(floats, loaded);
    }
  }
};

struct Int8Reader {
  const Matrix& matrix;
  const int8_t* codes = static_cast<const int8_t*>(matrix.data);
  const float* all_scales = static_cast<const float*>(matrix.scales);
  /// The row that was read last. A division for each vector would take longer than all the rest.
  mutable int64_t row = 0;

  HWY_INLINE void prefetch(int64_t at) const { hwy::Prefetch(codes + at); }

  HWY_INLINE Vector operator()(int64_t at, int64_t count) const {
    const auto units = hn::PromoteTo(integers, hn::LoadN(hn::Rebind<int8_t, Floats>(), codes + at, count));
    // A vector lies within one stored row, unless the matrix is a single column and is read down it.
    if (static_cast<uint64_t>(at - row * matrix.block) >= static_cast<uint64_t>(matrix.block)) row = at / matrix.block;
    const Vector scales =
        matrix.block == 1 ? hn::LoadN(floats, all_scales + at, count) : hn::Set(floats, all_scales[row]);
    return hn::ConvertTo(floats, units) * scales;
  }
};

struct Fp8Reader {
  const Matrix& matrix;
  const int8_t* codes = static_cast<const int8_t*>(matrix.data);
  const float* scales = static_cast<const float*>(matrix.scales);
  int block_bits = std::countr_zero(static_cast<uint64_t>(matrix.block));

  HWY_INLINE void prefetch(int64_t at) const { hwy::Prefetch(codes + at); }

  HWY_INLINE Vector operator()(int64_t at, int64_t count) const {
    if (count != lanes || at % lanes != 0) return one_by_one(at, count);
    // With its sign at the top and its other bits a place lower, a code is the fp16 number that is 256 times smaller.
    const hn::Rebind<int16_t, Floats> shorts;
    const auto wide = hn::PromoteTo(shorts, hn::LoadU(hn::Rebind<int8_t, Floats>(), codes + at));
    const auto bits = hn::AndNot(hn::Set(shorts, 0x4000), hn::ShiftLeft<7>(wide));
    return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits)) *
           hn::Set(floats, 256 * scales[at >> block_bits]);
  }

  [[nodiscard]] HWY_NOINLINE Vector one_by_one(int64_t at, int64_t count) const {
    std::array<float, lanes> values{};
    for (int64_t i = at; i < at + count; ++i)
      values[i - at] = matrix.levels[static_cast<uint8_t>(codes[i])] * scales[i >> block_bits];
    return hn::LoadU(floats, values.data());
  }
};

enum class Scales { floats, bytes, with_zeros };

template <Scales kind>
struct FourBitReader {
  const Matrix& matrix;
  const uint8_t* codes = static_cast<const uint8_t*>(matrix.data);
  int block_bits = std::countr_zero(static_cast<uint64_t>(matrix.block));

  HWY_INLINE void prefetch(int64_t at) const { hwy::Prefetch(codes + at / 2); }

  HWY_INLINE Vector operator()(int64_t at, int64_t count) const {
#if HWY_TARGET != HWY_SCALAR
    // Rows of any usual width start on a byte and keep each vector within one block.
    if (count == lanes && at % lanes == 0) {
      const auto lane = hn::Iota(integers, 0);
      const hn::Rebind<uint8_t, Floats> bytes;
      const auto pairs =
          hn::PromoteTo(integers, hn::ZeroExtendVector(bytes, hn::LoadU(hn::Half<decltype(bytes)>(), codes + at / 2)));
      const auto twice = hn::TableLookupLanes(pairs, hn::IndicesFromVec(integers, hn::ShiftRight<1>(lane)));
      const auto code = hn::OddEven(twice & hn::Set(integers, 15), hn::ShiftRight<4>(twice));
      const Vector level = level_of(code);
      return (kind == Scales::with_zeros ? level - hn::Set(floats, zero_at(at)) : level) *
             hn::Set(floats, scale_at(at));
    }
#endif
    return one_by_one(at, count);
  }

  [[nodiscard]] HWY_INLINE float scale_at(int64_t at) const {
    if (kind == Scales::bytes) return matrix.scale_levels[static_cast<const uint8_t*>(matrix.scales)[at >> block_bits]];
    return static_cast<const float*>(matrix.scales)[(at >> block_bits) * (kind == Scales::with_zeros ? 2 : 1)];
  }

  [[nodiscard]] HWY_INLINE float zero_at(int64_t at) const {
    return kind == Scales::with_zeros ? static_cast<const float*>(matrix.scales)[(at >> block_bits) * 2 + 1] : 0;
  }

  [[nodiscard]] HWY_INLINE Vector level_of(hn::Vec<decltype(integers)> code) const {
    const Vector first = hn::LoadU(floats, matrix.levels);
    if (lanes == 16) return hn::TableLookupLanes(first, hn::IndicesFromVec(floats, code));
    if (lanes == 8)
      return hn::TwoTablesLookupLanes(floats, first, hn::LoadU(floats, matrix.levels + 8),
                                      hn::IndicesFromVec(floats, code));
    return hn::GatherIndex(floats, matrix.levels, code);
  }

  [[nodiscard]] HWY_NOINLINE Vector one_by_one(int64_t at, int64_t count) const {
    std::array<float, lanes> values{};
    for (int64_t i = at; i < at + count; ++i) {
      const int code = i % 2 == 0 ? codes[i / 2] >> 4 : codes[i / 2] & 15;
      values[i - at] = (matrix.levels[code] - zero_at(i)) * scale_at(i);
    }
    return hn::LoadU(floats, values.data());
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
/// These shuffle cheaply only within blocks of four lanes, so the blocks are exchanged last.
HWY_INLINE void transpose(Vector (&square)[lanes]) {
  Vector quarters[lanes];
  HWY_UNROLL(4)
  for (int i = 0; i < lanes; i += 4) {
    const Vector low[] = {hn::InterleaveLower(floats, square[i], square[i + 2]),
                          hn::InterleaveLower(floats, square[i + 1], square[i + 3])};
    const Vector high[] = {hn::InterleaveUpper(floats, square[i], square[i + 2]),
                           hn::InterleaveUpper(floats, square[i + 1], square[i + 3])};
    quarters[i] = hn::InterleaveLower(floats, low[0], low[1]);
    quarters[i + 1] = hn::InterleaveUpper(floats, low[0], low[1]);
    quarters[i + 2] = hn::InterleaveLower(floats, high[0], high[1]);
    quarters[i + 3] = hn::InterleaveUpper(floats, high[0], high[1]);
  }
  HWY_UNROLL(4)
  for (int i = 0; i < 4; ++i) {
#if HWY_TARGET == HWY_AVX2
    square[i] = hn::ConcatLowerLower(floats, quarters[i + 4], quarters[i]);
    square[i + 4] = hn::ConcatUpperUpper(floats, quarters[i + 4], quarters[i]);
#else
    const Vector low[] = {hn::InterleaveEvenBlocks(floats, quarters[i], quarters[i + 4]),
                          hn::InterleaveOddBlocks(floats, quarters[i], quarters[i + 4])};
    const Vector high[] = {hn::InterleaveEvenBlocks(floats, quarters[i + 8], quarters[i + 12]),
                           hn::InterleaveOddBlocks(floats, quarters[i + 8], quarters[i + 12])};
    square[i] = hn::ConcatLowerLower(floats, high[0], low[0]);
    square[i + 4] = hn::ConcatLowerLower(floats, high[1], low[1]);
    square[i + 8] = hn::ConcatUpperUpper(floats, high[0], low[0]);
    square[i + 12] = hn::ConcatUpperUpper(floats, high[1], low[1]);
#endif
  }
}
#else
/// Interleaving the two halves of a square, once for each bit of its side, transposes it.
HWY_INLINE void transpose(Vector (&square)[lanes]) {
  HWY_UNROLL(4)
  for (int64_t bit = 1; bit < lanes; bit *= 2) {
    Vector next[lanes];
    HWY_UNROLL(8)
    for (int64_t i = 0; i < lanes / 2; ++i) {
      next[2 * i] = hn::InterleaveWholeLower(floats, square[i], square[i + lanes / 2]);
      next[2 * i + 1] = hn::InterleaveWholeUpper(floats, square[i], square[i + lanes / 2]);
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < lanes; ++i) square[i] = next[i];
  }
}
#endif

/// Where a packed element goes: rows of `row_stride` floats, cut into panels of `tile_columns` that lie
/// `panel_stride` apart.
struct Packed {
  float* data;
  int64_t row_stride;
  int64_t panel_stride;

  [[nodiscard]] float* at(int64_t row, int64_t column) const {
    return data + column / tile_columns * panel_stride + row * row_stride + column % tile_columns;
  }
};

template <class Reader>
HWY_INLINE void pack_square(const Reader& read, int64_t from, int64_t stride, int64_t rows, int64_t columns, float* to,
                            int64_t to_stride) {
  Vector square[lanes];
  HWY_UNROLL(16)
  for (int64_t i = 0; i < lanes; ++i) square[i] = i < columns ? read(from + i * stride, rows) : hn::Zero(floats);
  transpose(square);
  HWY_UNROLL(16)
  for (int64_t i = 0; i < lanes; ++i) {
    if (i < rows) hn::StoreU(square[i], floats, to + i * to_stride);
  }
}

/// Whether the caller has asked for the matrix already.
enum class Cached { no, yes };

/// Whether it is the usual case of a weight: bf16 that is transposed into panels, in whole pairs of squares.
inline bool packs_in_pairs(const Matrix& matrix, int64_t rows, int64_t columns, const Packed& to) {
  return matrix.element == Element::bf16 && matrix.column_stride != 1 && to.row_stride == tile_columns &&
         rows % (2 * lanes) == 0 && columns % lanes == 0;
}

/// Transposed as pairs, two squares of bf16 take the shuffles of one.
template <Cached cached>
HWY_NOINLINE void pack_pairs(const Matrix& matrix, int64_t rows, int64_t columns, const Packed& to) {
  const hn::Repartition<hwy::bfloat16_t, Floats> halves;
  const int64_t stride = matrix.column_stride;
  for (int64_t column = 0; column < columns; column += lanes) {
    const auto* const from = static_cast<const hwy::bfloat16_t*>(matrix.data) + matrix.offset + column * stride;
    float* packed = to.at(0, column);
    for (int64_t row = 0; row < rows; row += 2 * lanes, packed += 2 * lanes * tile_columns) {
      Vector square[lanes];
      const hwy::bfloat16_t* line = from + row;
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i, line = opaque(line + stride)) {
        square[i] = hn::BitCast(floats, hn::LoadU(halves, line));
        if (cached == Cached::no) request_line(line + lanes * stride);
      }
      transpose(square);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) {
        const Words pairs = hn::BitCast(words, square[i]);
        hn::StoreU(hn::BitCast(floats, hn::ShiftLeft<16>(pairs)), floats, packed + 2 * i * tile_columns);
        hn::StoreU(hn::BitCast(floats, pairs & hn::Set(words, 0xFFFF0000U)), floats,
                   packed + (2 * i + 1) * tile_columns);
      }
    }
  }
}

template <class Reader>
void pack_as(const Reader read, const Matrix& matrix, int64_t rows, int64_t columns, const Packed& to, Cached cached) {
  // The processor does not foresee reads of short pieces that lie far apart.
  constexpr int64_t rows_ahead = 16;
  int64_t from = matrix.offset;
  if (matrix.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row, from += matrix.row_stride) {
      for (int64_t column = 0; column < columns; column += lanes) {
        if (row + rows_ahead < rows) read.prefetch(from + rows_ahead * matrix.row_stride + column);
        hn::StoreU(read(from + column, std::min(lanes, columns - column)), floats, to.at(row, column));
      }
    }
    return;
  }
  const int64_t stride = matrix.column_stride;
  for (int64_t column = 0; column < columns; column += lanes) {
    for (int64_t row = 0; row < rows; row += lanes) {
      const int64_t corner = from + column * stride + row;
      if (cached == Cached::no && column + lanes + rows_ahead <= columns) {
        for (int64_t i = 0; i < lanes; ++i) read.prefetch(corner + (rows_ahead + i) * stride);
      }
      if (row + lanes <= rows && column + lanes <= columns) {
        pack_square(read, corner, stride, lanes, lanes, to.at(row, column), to.row_stride);
      } else {
        pack_square(read, corner, stride, std::min(lanes, rows - row), std::min(lanes, columns - column),
                    to.at(row, column), to.row_stride);
      }
    }
  }
}

/// Calls `work` with the reader for the matrix's kind of element.
template <class Work>
HWY_INLINE void with_reader(const Matrix& matrix, const Work& work) {
  switch (matrix.element) {
    case Element::f32:
      return work(FloatReader<float>(matrix));
    case Element::bf16:
      return work(FloatReader<hwy::bfloat16_t>(matrix));
    case Element::f16:
      return work(FloatReader<hwy::float16_t>(matrix));
    case Element::int8:
      return work(Int8Reader{matrix});
    case Element::fp8:
      return work(Fp8Reader{matrix});
    case Element::four_bits:
      if (matrix.has_zeros) return work(FourBitReader<Scales::with_zeros>{matrix});
      if (matrix.scale_levels != nullptr) return work(FourBitReader<Scales::bytes>{matrix});
      return work(FourBitReader<Scales::floats>{matrix});
  }
}

/// Copies a part of a matrix as fp32 rows, each filled up with zeros to a whole vector.
inline void pack(const Matrix& matrix, int64_t rows, int64_t columns, const Packed& to, Cached cached = Cached::no) {
  if (packs_in_pairs(matrix, rows, columns, to)) {
    return (cached == Cached::yes ? pack_pairs<Cached::yes> : pack_pairs<Cached::no>)(matrix, rows, columns, to);
  }
  with_reader(matrix, [&](const auto& read) HWY_ATTR { pack_as(read, matrix, rows, columns, to, cached); });
}

constexpr int64_t slice_depth = 512;
constexpr int64_t thin_depth = 64;

/// Cuts a sum of products into slices of depth, and calls `visit` with each and with the thin term that may follow it.
/// A slice is summed from zero and then added to the result, so this alone decides the rounding.
template <int64_t most_depth = slice_depth, class Visit>
HWY_INLINE void for_each_slice(std::span<const Term> terms, const Visit& visit) {
  for (size_t i = 0; i < terms.size(); ++i) {
    const Term& term = terms[i];
    const int64_t slices = std::max<int64_t>(1, hwy::DivCeil(term.depth, most_depth));
    const int64_t depth = hwy::DivCeil(hwy::DivCeil(term.depth, slices), 32) * 32;
    for (int64_t done = 0; done < term.depth; done += depth) {
      std::array<Term, 2> slice;
      slice[0] = {term.a.from(0, done), term.b.from(done, 0), std::min(depth, term.depth - done)};
      if (done + depth >= term.depth && i + 1 < terms.size() && terms[i + 1].depth <= thin_depth) slice[1] = terms[++i];
      visit(slice);
    }
  }
}

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
