// A sum of matrix products in bf16, with sums in fp32. Its levels are those of simd_matmul.cpp, and factors are rounded
// as they are packed. With few rows, a weight is read just once, so it is not packed but multiplied where it lies.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "ops/kernels/cpu/simd.h"
#include "ops/kernels/cpu/work_stealing.h"

#define BURNISH_SIMD_BF16
#include "ops/kernels/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/cpu/simd_bf16_matmul.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/aligned_allocator.h>
#include "ops/kernels/cpu/simd_tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t block_columns = lanes == 16 ? 384 : 192;
constexpr int64_t block_rows = 48;
/// In elements, and then with a thin term in words.
constexpr int64_t most_depth = 768;
constexpr int64_t line_words = (most_depth + thin_depth) / 2 + 16;

struct Scratch {
  alignas(HWY_ALIGNMENT) std::array<float, line_words * block_columns> right;
  alignas(HWY_ALIGNMENT) std::array<float, block_rows * line_words> left;
};

Scratch& own_scratch() {
  thread_local const auto scratch = hwy::MakeUniqueAligned<Scratch>();
  return *scratch;
}

/// Room for this many words, until the next call with that slot.
template <int slot>
float* own_words(int64_t count) {
  thread_local hwy::AlignedVector<float> memory;
  memory.resize(std::max<size_t>(memory.size(), count));
  return memory.data();
}

HWY_NOINLINE void pack_words(const Matrix& matrix, int64_t depth, int64_t width, const Packed& to, PairRows rows,
                             Cached cached) {
  if (depth == 0) return;
  with_reader(matrix, [&](const auto& read) HWY_ATTR { pack_pairs_as(read, matrix, depth, width, to, rows, cached); });
}

const char* address_of(const Matrix& x) {
  return static_cast<const char*>(x.data) + x.offset * element_bits(x.element) / 8;
}

/// Whether its rows are lines of words already.
bool lies_in_words(const Term& term) {
  const Matrix& a = term.a;
  return a.element == Element::bf16 && a.column_stride == 1 && a.row_stride % 2 == 0 && term.depth % 2 == 0 &&
         reinterpret_cast<uintptr_t>(address_of(a)) % sizeof(float) == 0;
}

/// Some rows of a slice's left-hand sides. Those that are packed lie one after the other in each line of `spare`.
Strips left_of(const std::array<Term, 2>& terms, int64_t top, int64_t rows, float* spare, bool packs_all,
               Cached cached) {
  Strips strips;
  for (size_t i = 0; i < terms.size() && terms[i].depth > 0; ++i) {
    const Matrix a = terms[i].a.from(top, 0);
    const int64_t depth = pairs_in(terms[i].depth);
    if (!packs_all && lies_in_words(terms[i])) {
      strips[i] = {reinterpret_cast<const float*>(address_of(a)), a.row_stride / 2, depth};
    } else {
      pack_words(a.transposed(), terms[i].depth, rows, {spare, line_words, tile_columns}, PairRows::by_column, cached);
      strips[i] = {spare, line_words, depth};
      spare += depth;
    }
  }
  return strips;
}

/// One block of columns by one slice of depth, for all rows. `library` is optional.
void multiply_block(const Target& out, const std::array<Term, 2>& terms, LibraryTile library) {
  const int64_t depth = pairs_in(terms[0].depth) + pairs_in(terms[1].depth);
  const int64_t panel_size = depth * tile_columns;
  float* const right = own_scratch().right.data();
  for (float* to = right; const Term& term : terms) {
    pack_words(term.b, term.depth, out.columns, {to, tile_columns, panel_size}, PairRows::by_depth, Cached::no);
    to += pairs_in(term.depth) * tile_columns;
  }

  // Contiguous rows are rounded just before their tiles, and stay in the first-level cache.
  const Matrix& a = terms[0].a;
  const bool is_by_strip = a.column_stride == 1 && library == nullptr;
  const int64_t height = library != nullptr ? library_rows : tile_rows;
  const int64_t packed_rows = is_by_strip || library != nullptr ? height : block_rows;
  const int64_t bytes = element_bits(a.element) / 8;
  const auto multiply_rows = [&](int64_t turn) HWY_ATTR {
    const int64_t top = turn * packed_rows;
    const int64_t rows = std::min(packed_rows, out.rows - top);
    float* const left = own_scratch().left.data();
    const Strips strips = left_of(terms, top, rows, left, library != nullptr, is_by_strip ? Cached::yes : Cached::no);
    Lookahead ahead;
    if (is_by_strip)
      ahead = {address_of(a.from(top + tile_rows, 0)), a.row_stride * bytes, 2 * Lookahead::period * bytes};
    for (int64_t row = 0; row < rows; row += height) {
      for (int64_t column = 0; column < out.columns; column += tile_columns) {
        const float* const panel = right + column / tile_columns * panel_size;
        const Target part{out.data + (top + row) * out.row_stride + column, out.row_stride, rows - row,
                          std::min(tile_columns, out.columns - column), out.add};
        if (library != nullptr) {
          library(part, left, line_words, panel, tile_columns, depth);
        } else {
          multiply_fitted_tile<Word::pair>({strips, row, panel, part, std::exchange(ahead, {})});
        }
      }
    }
  };
  const int64_t turns = hwy::DivCeil(out.rows, packed_rows);
  if (library == nullptr) return cpu::stealable_loop(turns, multiply_rows);
  // The library leaves state in the thread that calls it, and only our caller releases that.
  for (int64_t turn = 0; turn < turns; ++turn) multiply_rows(turn);
}

/// The lines of a weight follow each other, so this many bytes ahead is what comes next.
constexpr int64_t stream_ahead = 4096;

/// Of a stored element.
template <class Reader>
constexpr int64_t bytes_at_least = 1;
template <class Stored>
constexpr int64_t bytes_at_least<FloatReader<Stored>> = sizeof(Stored);

/// Reads one line of a weight, two vectors of words at a time.
template <class Reader>
struct LineReader {
  Reader read;

  /// Whether it can read that line. One that starts in the middle of a vector would cost a test in each turn.
  HWY_INLINE bool begin(int64_t start, int64_t /*depth*/) { return start % lanes == 0; }

  HWY_INLINE void operator()(int64_t at, Vector& first, Vector& second) const {
    at &= INT64_MAX - (lanes - 1);
    first = pairs_along(read, at, 2 * lanes);
    second = pairs_along(read, at + 2 * lanes, 2 * lanes);
  }
};

/// A line has one scale.
template <>
struct LineReader<Int8Reader> {
  Int8Reader read;
  Vector scale = all(0);

  HWY_INLINE bool begin(int64_t start, int64_t depth) {
    scale = all(read.all_scales[start / read.matrix.block]);
    return depth <= read.matrix.block;
  }

  HWY_INLINE void operator()(int64_t at, Vector& first, Vector& second) const {
    const auto part = [&](int64_t i) HWY_ATTR {
      const auto codes = hn::LoadU(hn::Rebind<int8_t, Floats>(), read.codes + at + i * lanes);
      return hn::ConvertTo(floats, hn::PromoteTo(integers, codes)) * scale;
    };
    first = hn::BitCast(floats, hn::OrderedDemote2To(halves, part(0), part(1)));
    second = hn::BitCast(floats, hn::OrderedDemote2To(halves, part(2), part(3)));
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// The usual blocks of 64 or more give both vectors one table.
template <Scales kind>
struct LineReader<FourBitReader<kind>> {
  FourBitReader<kind> read;
  bool shares_table = false;

  HWY_INLINE bool begin(int64_t start, int64_t /*depth*/) {
    shares_table = (start | read.matrix.block) % (4 * lanes) == 0;
    return start % lanes == 0;
  }

  HWY_INLINE void operator()(int64_t at, Vector& first, Vector& second) const {
    at &= INT64_MAX - (lanes - 1);
    if (shares_table) {
      const Vector levels = levels_at(read, at);
      const auto tables = hn::OrderedDemote2To(halves, levels, levels);
      first = look_up_pairs(read.codes + at / 2, tables);
      second = look_up_pairs(read.codes + at / 2 + lanes, tables);
    } else {
      first = pairs_along(read, at, 2 * lanes);
      second = pairs_along(read, at + 2 * lanes, 2 * lanes);
    }
  }
};
#endif

/// Adds the dot products of some rows of words with each column of `b`, in the order of memory.
template <int rows, class Reader>
HWY_NOINLINE void add_dots(const Target& out, const float* left, int64_t left_stride, const PairLines<Reader, true> b,
                           int64_t ahead) {
  constexpr int64_t at_once = 2;
  LineReader<Reader> line{b.read};
  const int64_t whole = b.whole_length();
  for (int64_t column = 0; column < out.columns; ++column) {
    Vector sums[rows][at_once];
    for (auto& of_row : sums) std::fill_n(of_row, at_once, hn::Zero(floats));
    const auto add = [&](Vector weights, int64_t word, int64_t turn) HWY_ATTR __attribute__((always_inline)) {
      HWY_UNROLL(4)
      for (int row = 0; row < rows; ++row)
        sums[row][turn] =
            add_pair_products(weights, hn::Load(floats, left + row * left_stride + word), sums[row][turn]);
    };
    int64_t word = 0;
    const int64_t start = b.offset + column * b.stride;
    for (const int64_t end = line.begin(start, b.depth) ? whole : 0; word + at_once * lanes <= end;
         word += at_once * lanes) {
      const int64_t at = start + 2 * word;
      // One request for each line of the cache.
      HWY_UNROLL(4)
      for (int64_t i = 0; i < 2 * at_once * lanes; i += 64 / bytes_at_least<Reader>)
        line.read.prefetch((at + ahead + i) & INT64_MAX);
      Vector first;
      Vector second;
      line(at, first, second);
      add(first, word, 0);
      add(second, word + lanes, 1);
    }
    for (; word < b.length(); word += lanes) add(b.template load<false>(column, word), word, 0);
    for (int row = 0; row < rows; ++row)
      out.data[row * out.row_stride + column] += hn::ReduceSum(floats, sums[row][0] + sums[row][1]);
  }
}

/// Up to this many rows would leave most lanes of `multiply_by_lanes` idle.
constexpr int64_t most_dots = 4;

void add_by_dots(const Target& out, const Term& term) {
  const int64_t stride = hwy::DivCeil(pairs_in(term.depth), lanes) * lanes;
  float* const left = own_words<0>(most_dots * stride);
  pack_words(term.a.transposed(), term.depth, out.rows, {left, stride, tile_columns}, PairRows::by_column, Cached::yes);
  with_reader(term.b, [&]<class Reader>(const Reader& read) HWY_ATTR {
    const std::array by_rows = {add_dots<1, Reader>, add_dots<2, Reader>, add_dots<3, Reader>, add_dots<4, Reader>};
    by_rows[out.rows - 1](out, left, stride, {read, term.b.offset, term.b.column_stride, term.depth, out.columns},
                          stream_ahead * 8 / element_bits(term.b.element));
  });
}

constexpr int64_t group_lines = std::min<int64_t>(8, lanes);

/// For each of some lines of words, which need not be aligned, adds its dot products with the vectors of `right`.
HWY_INLINE void dot_lines(Vector* results, const char* lines, int64_t line_bytes, const float* right, int64_t depth,
                          const char* upcoming, int64_t upcoming_bytes) {
  // Two sums for each line hide the latency of a product.
  Vector sums[group_lines][2];
  const char* line[group_lines];
  HWY_UNROLL(8)
  for (int64_t i = 0; i < group_lines; ++i) {
    sums[i][0] = results[i];
    sums[i][1] = hn::Zero(floats);
    line[i] = opaque(lines + i * line_bytes);
  }
  const auto step = [&](int64_t word, int64_t turn) HWY_ATTR __attribute__((always_inline)) {
    const Vector x = hn::Load(floats, right + word * lanes);
    HWY_UNROLL(8)
    for (int64_t i = 0; i < group_lines; ++i) {
      float pair = 0;
      std::memcpy(&pair, line[i] + word * sizeof pair, sizeof pair);
      sums[i][turn] = add_pair_products(x, hn::Set(floats, pair), sums[i][turn]);
    }
  };
  const int64_t advance = 2 * upcoming_bytes / depth;
  int64_t word = 0;
  for (; word + 2 <= depth; word += 2, upcoming += advance) {
    request_line(upcoming);
    if (advance > 64) request_line(upcoming + 64);
    step(word, 0);
    step(word + 1, 1);
  }
  if (word < depth) step(word, 0);
  HWY_UNROLL(8)
  for (int64_t i = 0; i < group_lines; ++i) results[i] = sums[i][0] + sums[i][1];
}

/// Each of up to `lanes` rows has a lane, so it is the weight whose words are broadcast.
void multiply_by_lanes(const Target& out, std::span<const Term> terms) {
  constexpr int64_t most_parts = few_rows / lanes;
  const int64_t parts = hwy::DivCeil(out.rows, lanes);
  int64_t all_depths = 0;
  for (const Term& term : terms) all_depths += pairs_in(term.depth);
  float* const all_rows = own_words<0>(parts * all_depths * lanes);
  float* const spare = own_words<1>(lanes * hwy::DivCeil(all_depths, lanes) * lanes);
  for (float* to = all_rows; const Term& term : terms) {
    for (int64_t part = 0; part < parts; ++part, to += pairs_in(term.depth) * lanes) {
      pack_words(term.a.from(part * lanes, 0).transposed(), term.depth, std::min(lanes, out.rows - part * lanes),
                 {to, lanes, 0}, PairRows::by_depth, Cached::yes);
    }
  }
  for (int64_t column = 0; column < out.columns; column += lanes) {
    const int64_t columns = std::min(lanes, out.columns - column);
    Vector squares[most_parts][lanes];
    for (int64_t part = 0; part < parts; ++part) std::fill_n(squares[part], lanes, hn::Zero(floats));
    for (const float* right = all_rows; const Term& term : terms) {
      const int64_t depth = pairs_in(term.depth);
      const int64_t stride = hwy::DivCeil(depth, lanes) * lanes;
      const Matrix b = term.b.from(0, column);
      const int64_t stored_bytes = b.column_stride * element_bits(b.element) / 8;
      const bool is_in_place = b.element == Element::bf16 && term.depth % 2 == 0 && columns == lanes;
      if (!is_in_place)
        pack_words(b, term.depth, columns, {spare, stride, tile_columns}, PairRows::by_column, Cached::yes);
      const char* const lines = is_in_place ? address_of(b) : reinterpret_cast<const char*>(spare);
      const int64_t line_bytes = is_in_place ? stored_bytes : stride * 4;
      for (int64_t part = 0; part < parts; ++part, right += depth * lanes) {
        HWY_UNROLL(2)
        for (int64_t i = 0; i < lanes; i += group_lines) {
          dot_lines(squares[part] + i, lines + i * line_bytes, line_bytes, right, depth,
                    address_of(b.from(0, lanes + i)), group_lines * stored_bytes);
        }
      }
    }
    for (int64_t part = 0; part < parts; ++part) {
      transpose(squares[part]);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) {
        if (part * lanes + i >= out.rows) continue;
        float* const to = out.data + (part * lanes + i) * out.row_stride + column;
        hn::StoreN(out.add ? squares[part][i] + hn::LoadN(floats, to, columns) : squares[part][i], floats, to, columns);
      }
    }
  }
}

void multiply_few_rows(const Target& out, std::span<const Term> terms) {
  if (out.rows > most_dots) return multiply_by_lanes(out, terms);
  for (int64_t row = 0; row < out.rows && !out.add; ++row)
    std::fill_n(out.data + row * out.row_stride, out.columns, 0.0F);
  for (const Term& term : terms) add_by_dots(out, term);
}

}  // namespace

void multiply_by(LibraryTile library, const Target& out, std::span<const Term> terms) {
  for (int64_t column = 0; column < out.columns; column += block_columns) {
    Target block{out.data + column, out.row_stride, out.rows, std::min(block_columns, out.columns - column), out.add};
    for_each_slice<most_depth>(terms, [&](std::array<Term, 2> slice) HWY_ATTR {
      for (Term& term : slice) term.b = term.b.from(0, column);
      multiply_block(block, slice, library);
      block.add = true;
    });
  }
}

const Matmul* bf16_table() {
  constexpr auto multiply = [](const Target& out, std::span<const Term> terms) { multiply_by(nullptr, out, terms); };
  static constexpr Matmul table{tile_rows, tile_columns, block_columns / tile_columns, multiply, multiply_few_rows};
  return &table;
}

bool has_instruction() { return HWY_NATIVE_DOT_BF16 != 0; }

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::simd {

HWY_EXPORT(bf16_table);
HWY_EXPORT(multiply_by);
HWY_EXPORT(has_instruction);

const Matmul& bf16_matmul() { return *HWY_DYNAMIC_DISPATCH(bf16_table)(); }

void multiply_bf16_by(LibraryTile library, const Target& out, std::span<const Term> terms) {
  HWY_DYNAMIC_DISPATCH(multiply_by)(library, out, terms);
}

bool has_bf16_instruction() { return HWY_DYNAMIC_DISPATCH(has_instruction)(); }

}  // namespace burnish::simd
#endif
