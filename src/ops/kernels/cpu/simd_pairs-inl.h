// bf16 factors as products take them: a 32-bit word has two numbers that are neighbours in depth. Such words are kept
// in floats, so that they are packed and transposed as floats are.

#if defined(BURNISH_SIMD_PAIRS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BURNISH_SIMD_PAIRS_INL_H
#undef BURNISH_SIMD_PAIRS_INL_H
#else
#define BURNISH_SIMD_PAIRS_INL_H
#endif

#include "ops/kernels/cpu/simd_pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {

constexpr hn::Repartition<hwy::bfloat16_t, Floats> halves;
using Bf16Reader = FloatReader<hwy::bfloat16_t>;

constexpr int64_t pairs_in(int64_t depth) { return (depth + 1) / 2; }

/// Adds the two products of each word to its sum.
HWY_INLINE Vector add_pair_products(Vector a, Vector b, Vector sum) {
#if HWY_NATIVE_DOT_BF16
  Vector unused = hn::Zero(floats);
  return hn::ReorderWidenMulAccumulate(floats, hn::BitCast(halves, a), hn::BitCast(halves, b), sum, unused);
#else
  const auto first = [](Vector x) HWY_ATTR { return hn::BitCast(floats, hn::ShiftLeft<16>(hn::BitCast(words, x))); };
  const Vector upper = hn::BitCast(floats, hn::Set(words, 0xFFFF0000U));
  return hn::MulAdd(first(a), first(b), hn::MulAdd(hn::And(a, upper), hn::And(b, upper), sum));
#endif
}

/// The words of `count` elements that follow each other, up to twice the lanes.
template <class Reader>
HWY_INLINE Vector pairs_along(const Reader& read, int64_t at, int64_t count) {
  if constexpr (std::is_same_v<Reader, Bf16Reader>) {
    return hn::BitCast(
        floats, count == 2 * lanes ? hn::LoadU(halves, read.data + at) : hn::LoadN(halves, read.data + at, count));
  } else {
    const Vector low = read(at, std::min(count, lanes));
    return hn::BitCast(
        floats, hn::OrderedDemote2To(halves, low, count > lanes ? read(at + lanes, count - lanes) : hn::Zero(floats)));
  }
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// The 16 levels of the block that has this element, scaled.
template <Scales kind>
HWY_INLINE Vector levels_at(const FourBitReader<kind>& read, int64_t at) {
  const Vector levels = hn::LoadU(floats, read.matrix.levels);
  return (kind == Scales::with_zeros ? levels - all(read.zero_at(at)) : levels) * all(read.scale_at(at));
}

/// A byte of 4-bit codes is a word. It is the levels that are rounded, and the codes choose among those: the first
/// half of them in the first half of `tables`.
HWY_INLINE Vector look_up_pairs(const uint8_t* bytes, hn::Vec<decltype(halves)> tables) {
  const Words wide = hn::PromoteTo(words, hn::LoadU(hn::Rebind<uint8_t, Floats>(), bytes));
  const Words codes = (hn::ShiftRight<4>(wide) | hn::ShiftLeft<16>(wide)) & hn::Set(words, 0x000F000F);
  const Words second_table = hn::IfThenZeroElse(hn::FirstN(words, lanes / 2), hn::Set(words, 0x00100010));
  const hn::RebindToUnsigned<decltype(halves)> bits;
  return hn::BitCast(floats, hn::TableLookupLanes(hn::BitCast(bits, tables),
                                                  hn::IndicesFromVec(bits, hn::BitCast(bits, codes | second_table))));
}

template <Scales kind>
HWY_INLINE Vector pairs_along(const FourBitReader<kind>& read, int64_t at, int64_t count) {
  if (HWY_UNLIKELY(count != 2 * lanes || at % lanes != 0)) return pairs_along<FourBitReader<kind>>(read, at, count);
  return look_up_pairs(read.codes + at / 2,
                       hn::OrderedDemote2To(halves, levels_at(read, at), levels_at(read, at + lanes)));
}
#endif

/// The words of `count` elements, each with the one that lies `stride` further, or with zero if that is 0.
template <class Reader>
HWY_INLINE Vector pairs_across(const Reader& read, int64_t at, int64_t stride, int64_t count) {
  const hn::RebindToUnsigned<decltype(halves)> bits;
  const hn::Half<decltype(halves)> half;
  const auto line = [&](int64_t from) HWY_ATTR {
    if constexpr (std::is_same_v<Reader, Bf16Reader>) {
      return hn::ResizeBitCast(
          bits, count == lanes ? hn::LoadU(half, read.data + from) : hn::LoadN(half, read.data + from, count));
    } else {
      return hn::ResizeBitCast(bits, hn::DemoteTo(half, read(from, count)));
    }
  };
  return hn::BitCast(floats,
                     hn::InterleaveWholeLower(bits, line(at), stride == 0 ? hn::Zero(bits) : line(at + stride)));
}

/// A matrix of `depth` rows and `width` columns, as lines of words in the order that it is stored.
template <class Reader, bool runs_in_depth>
struct PairLines {
  Reader read;
  int64_t offset;
  int64_t stride;
  int64_t depth;
  int64_t width;

  [[nodiscard]] HWY_INLINE int64_t count() const { return runs_in_depth ? width : pairs_in(depth); }
  [[nodiscard]] HWY_INLINE int64_t length() const { return runs_in_depth ? pairs_in(depth) : width; }
  /// The lines before this one, and the words before this one in each, are whole vectors.
  [[nodiscard]] HWY_INLINE int64_t whole_count() const { return runs_in_depth ? width : depth / 2; }
  [[nodiscard]] HWY_INLINE int64_t whole_length() const { return (runs_in_depth ? depth / 2 : width) / lanes * lanes; }

  template <bool is_whole>
  [[nodiscard]] HWY_INLINE Vector load(int64_t line, int64_t word) const {
    if constexpr (runs_in_depth) {
      return pairs_along(read, offset + line * stride + 2 * word,
                         is_whole ? 2 * lanes : std::min(2 * lanes, depth - 2 * word));
    } else {
      if (is_whole) HWY_ASSUME(stride != 0);
      return pairs_across(read, offset + 2 * line * stride + word, is_whole || 2 * line + 1 < depth ? stride : 0,
                          is_whole ? lanes : std::min(lanes, width - word));
    }
  }

  /// The processor does not foresee reads of short pieces that lie far apart.
  HWY_INLINE void prefetch(int64_t line, int64_t word) const {
    read.prefetch(offset + (runs_in_depth ? line * stride + 2 * word : 2 * line * stride + word));
    read.prefetch(offset + (runs_in_depth ? line * stride + 2 * word + lanes : (2 * line + 1) * stride + word));
  }
};

template <class Lines>
HWY_NOINLINE void copy_lines(const Lines lines, const Packed to, Cached cached) {
  constexpr int64_t ahead = 8;
  for (int64_t line = 0; line < lines.count(); ++line) {
    int64_t word = 0;
    for (const int64_t end = line < lines.whole_count() ? lines.whole_length() : 0; word < end; word += lanes) {
      if (cached == Cached::no) lines.prefetch(line + ahead, word);
      hn::StoreU(lines.template load<true>(line, word), floats, to.at(line, word));
    }
    for (; word < lines.length(); word += lanes)
      hn::StoreU(lines.template load<false>(line, word), floats, to.at(line, word));
  }
}

template <class Lines>
HWY_NOINLINE void transpose_lines(const Lines lines, const Packed to, Cached cached) {
  for (int64_t line = 0; line < lines.count(); line += lanes) {
    for (int64_t word = 0; word < lines.length(); word += lanes) {
      Vector square[lanes];
      if (line + lanes <= lines.whole_count() && word < lines.whole_length()) {
        HWY_UNROLL(16)
        for (int64_t i = 0; i < lanes; ++i) {
          square[i] = lines.template load<true>(line + i, word);
          if (cached == Cached::no) lines.prefetch(line + lanes + i, word);
        }
      } else {
        Vector edge[lanes];
        HWY_UNROLL(1)
        for (int64_t i = 0; i < lanes; ++i)
          edge[i] = line + i < lines.count() ? lines.template load<false>(line + i, word) : hn::Zero(floats);
        std::copy_n(edge, lanes, square);
      }
      transpose(square);
      float* const corner = to.at(word, line);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) {
        if (word + i < lines.length()) hn::StoreU(square[i], floats, corner + i * to.row_stride);
      }
    }
  }
}

/// What a row of packed words is: one pair of depths for all columns, as a right-hand side has it, or all of a column.
enum class PairRows { by_depth, by_column };

template <class Reader>
HWY_INLINE void pack_pairs_as(const Reader& read, const Matrix& matrix, int64_t depth, int64_t width, const Packed& to,
                              PairRows rows, Cached cached) {
  const auto place = [&](const auto& lines, PairRows as_stored) HWY_ATTR {
    rows == as_stored ? copy_lines(lines, to, cached) : transpose_lines(lines, to, cached);
  };
  if (matrix.column_stride != 1 || (matrix.row_stride == 1 && width == 1))
    return place(PairLines<Reader, true>{read, matrix.offset, matrix.column_stride, depth, width}, PairRows::by_column);
  place(PairLines<Reader, false>{read, matrix.offset, matrix.row_stride, depth, width}, PairRows::by_depth);
}

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
