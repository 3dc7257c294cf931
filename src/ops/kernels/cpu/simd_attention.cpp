// Attention in tiles with a running softmax (Dao et al., 2022). Scores are held as keys by queries. The products then
// read keys, values and scores where they lie, so only the queries' side is packed, and only once; and each query has
// a lane to itself, so a softmax needs no sum across a vector. Tiles that no query sees are never computed.

#include "ops/kernels/cpu/simd_attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#define BURNISH_SIMD_BF16
#include "ops/kernels/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/cpu/simd_attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/aligned_allocator.h>
#include "ops/kernels/cpu/simd_tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {
namespace {

/// The row stride of every buffer here.
constexpr int64_t pitch = tile_queries;
/// The scores of so many keys stay in the first-level cache.
constexpr int64_t tile_keys = 72;
/// Where the queries' view ends, fewer at a time leave less that is computed and then hidden.
constexpr int64_t edge_keys = 32;

template <class Number>
struct alignas(HWY_ALIGNMENT) PerQuery : std::array<Number, pitch> {};
struct alignas(HWY_ALIGNMENT) Scores : std::array<float, tile_keys * pitch> {};

/// `count` buffers with room for the queries' rows of a head, either way round.
template <size_t count>
std::array<float*, count> own_buffers(int64_t width) {
  thread_local hwy::AlignedVector<float> memory;
  const int64_t size = hwy::DivCeil(width, pitch) * pitch * pitch;
  memory.resize(std::max<size_t>(memory.size(), count * size));
  std::array<float*, count> buffers{};
  for (size_t i = 0; i < count; ++i) buffers[i] = memory.data() + i * size;
  return buffers;
}

template <Word word, Left left>
void multiply_words(const Target& out, const Strip& a, const float* b) {
  const Strips strips = {a};
  for (int64_t column = 0; column < out.columns; column += tile_columns) {
    for (int64_t row = 0; row < out.rows; row += tile_rows) {
      const Target part{out.data + row * out.row_stride + column, out.row_stride, out.rows - row,
                        std::min(tile_columns, out.columns - column), out.add};
      multiply_fitted_tile<word, left, pitch>({strips, row, b + column, part});
    }
  }
}

/// Rounds each two rows of a buffer to one of words. `to` may be `from`.
void round_to_pairs(const float* from, int64_t rows, int64_t columns, float* to) {
  using Reader = FloatReader<float>;
  copy_lines(PairLines<Reader, false>{Reader({from}), 0, pitch, rows, columns}, {to, pitch, tile_columns}, Cached::yes);
}

/// Rounds the left-hand side. The other is in pairs already.
template <Left left, class Stored>
void multiply_in_bf16(const Target& out, const KeyHead& a, int64_t elements, const float* pairs) {
  thread_local hwy::AlignedVector<float> rounded;
  const int64_t depth = pairs_in(elements);
  const int64_t stride = hwy::RoundUpTo(left == Left::rows ? depth : out.rows, lanes);
  rounded.resize(std::max<size_t>(rounded.size(), stride * (left == Left::rows ? out.rows : depth)));
  copy_lines(PairLines<FloatReader<Stored>, left == Left::rows>{FloatReader<Stored>({a.data}), 0, a.stride, elements,
                                                                out.rows},
             {rounded.data(), stride, tile_columns}, Cached::yes);
  multiply_words<Word::pair, left>(out, {rounded.data(), stride, depth}, pairs);
}

template <Left left>
void multiply(Word word, const Target& out, const KeyHead& a, int64_t depth, const float* b) {
  if (a.element == Element::bf16) return multiply_in_bf16<left, hwy::bfloat16_t>(out, a, depth, b);
  if (word == Word::pair) return multiply_in_bf16<left, float>(out, a, depth, b);
  multiply_words<Word::single, left>(out, {static_cast<const float*>(a.data), a.stride, depth}, b);
}

/// Some keys, and the queries from `begin` to `end`, in whole vectors, among which are all that see any of them.
struct KeyTile {
  Run keys;
  int64_t begin = 0;
  int64_t end = 0;
  bool all_seen = false;
};

/// The steps that both directions share.
class Queries {
 public:
  explicit Queries(const QueryTile& tile) : tile_(tile), count_(tile.queries.length) {
    for (int64_t i = 0; i < columns(); ++i) {
      const int64_t query = std::min(i, count_ - 1);
      first_[i] = static_cast<int32_t>(tile.visibility.first(tile.queries.position + query));
      last_[i] = static_cast<int32_t>(tile.visibility.last(tile.queries.position + query));
      dropout_keys_[i] = drops() ? tile.dropouts[query].key : 0;
    }
  }

  [[nodiscard]] int64_t columns() const { return hwy::DivCeil(count_, lanes) * lanes; }
  [[nodiscard]] bool drops() const { return !tile_.dropouts.empty(); }
  [[nodiscard]] Word word() const {
    return tile_.in_bf16 || tile_.v.element == Element::bf16 ? Word::pair : Word::single;
  }
  /// The exponential magnifies an error in a score, so queries and keys are rounded only for a cache in bf16.
  [[nodiscard]] Word score_word() const { return tile_.k.element == Element::bf16 ? Word::pair : Word::single; }

  template <class Visit>
  HWY_INLINE void for_each_key_tile(const Visit& visit) const {
    const Visibility& visibility = tile_.visibility;
    const int64_t first_of_any = visibility.first(tile_.whole.position);
    const int64_t first_of_all = visibility.first(tile_.whole.position + tile_.whole.length - 1);
    const int64_t end_of_all = visibility.last(tile_.whole.position) + 1;
    for (const Run& run : tile_.keys) {
      const int64_t stop = std::min(run.position + run.length, int64_t{last_[count_ - 1]} + 1);
      for (int64_t at = std::max(run.position, first_of_any); at < stop;) {
        const int64_t seen_by_all = at < first_of_all ? 0 : std::min(stop, end_of_all) - at;
        const int64_t length = std::min(std::clamp(seen_by_all, edge_keys, tile_keys), stop - at);
        KeyTile next{{run.row + at - run.position, length, at}, 0, columns(), length <= seen_by_all};
        at += length;
        if (at <= first_[0]) continue;
        while (last_[next.begin + lanes - 1] < next.keys.position) next.begin += lanes;
        while (first_[next.end - lanes] >= at) next.end -= lanes;
        visit(next);
      }
    }
  }

  /// The queries' rows of `from`, as width by queries.
  void pack_across(const Head& from, float* to, Word as) const {
    pack({from.row(tile_.queries.row), 1, from.stride}, tile_.width, count_, {to, pitch, tile_columns}, Cached::yes);
    if (as == Word::pair) round_to_pairs(to, tile_.width, columns(), to);
  }

  /// The other way.
  void unpack_across(const float* from, float* spare, const Head& to) const {
    const int64_t stride = hwy::DivCeil(tile_.width, lanes) * lanes;
    pack({from, 1, pitch}, count_, tile_.width, {spare, stride, tile_columns}, Cached::yes);
    for (int64_t i = 0; i < count_; ++i) std::copy_n(spare + i * stride, tile_.width, to.row(tile_.queries.row + i));
  }

  /// As queries by width, in squares of `pitch`.
  void pack_along(const Head& from, float* to) const {
    for (int64_t done = 0; done < tile_.width; done += pitch) {
      const int64_t width = std::min(pitch, tile_.width - done);
      float* const square = to + done * pitch;
      pack({from.row(tile_.queries.row) + done, from.stride}, count_, width, {square, pitch, tile_columns});
      if (word() == Word::pair) round_to_pairs(square, count_, width, square);
    }
  }

  /// The dot products of the keys' rows of `head` with the queries' that were packed across.
  void score(Scores& to, const KeyTile& at, const KeyHead& head, const float* across, Word as) const {
    multiply<Left::rows>(as, {to.data() + at.begin, pitch, at.keys.length, at.end - at.begin}, head.from(at.keys.row),
                         tile_.width, across + at.begin);
  }

  void cap(Scores& scores, const KeyTile& at) const {
    if (tile_.cap == 0) return;
    for (float* row = scores.data(); row < scores.data() + at.keys.length * pitch; row += pitch) {
      for (int64_t i = at.begin; i < at.end; i += lanes)
        hn::Store(softly_capped(hn::Load(floats, row + i), tile_.cap), floats, row + i);
    }
  }

  void hide_unseen(Scores& scores, const KeyTile& at) const {
    if (at.all_seen) return;
    for (int64_t key = 0; key < at.keys.length; ++key) {
      const auto position = hn::Set(integers, static_cast<int32_t>(at.keys.position + key));
      for (int64_t i = at.begin; i < at.end; i += lanes) {
        const auto unseen = hn::Or(position<hn::Load(integers, &first_[i]), position> hn::Load(integers, &last_[i]));
        hn::BlendedStore(all(-std::numeric_limits<float>::infinity()), hn::RebindMask(floats, unseen), floats,
                         &scores[key * pitch + i]);
      }
    }
  }

  void drop(Scores& scores, const KeyTile& at) const {
    if (!drops()) return;
    const RowDropout& dropout = tile_.dropouts[0];
    for (int64_t key = 0; key < at.keys.length; ++key) {
      const Words position = hn::Set(words, static_cast<uint32_t>(at.keys.position + key));
      for (int64_t i = at.begin; i < at.end; i += lanes) {
        float* score = &scores[key * pitch + i];
        const auto zeroed = dropped(hn::Load(words, &dropout_keys_[i]), position, dropout.threshold);
        hn::Store(hn::IfThenZeroElse(zeroed, hn::Load(floats, score) * all(dropout.factor)), floats, score);
      }
    }
  }

  /// Adds the keys' rows of `head`, so weighted, to each query's sum, which lies across.
  void add_to_queries(float* across, const KeyTile& at, const KeyHead& head, const Scores& weights) const {
    Scores pairs;
    const bool rounds = word() == Word::pair;
    if (rounds) round_to_pairs(weights.data() + at.begin, at.keys.length, at.end - at.begin, pairs.data() + at.begin);
    multiply<Left::columns>(word(), {across + at.begin, pitch, tile_.width, at.end - at.begin, true},
                            head.from(at.keys.row), at.keys.length, (rounds ? pairs : weights).data() + at.begin);
  }

  /// Adds the queries' rows that were packed along, so weighted, to each key's row of `sums`.
  void add_to_keys(const Head& sums, int64_t root_shift, const KeyTile& at, const float* along,
                   const Scores& weights) const {
    const Run& root = tile_.keys.front();
    const int64_t row = at.keys.row + (at.keys.position < root.position + root.length ? root_shift : 0);
    const int64_t first = word() == Word::pair ? at.begin / 2 : at.begin;
    for (int64_t done = 0; done < tile_.width; done += pitch) {
      multiply<Left::rows>(
          word(), {sums.row(row) + done, sums.stride, at.keys.length, std::min(pitch, tile_.width - done), true},
          {weights.data() + at.begin, pitch}, std::min(at.end, count_) - at.begin, along + (done + first) * pitch);
    }
  }

  /// Asks for the part of a head's row that falls to the vector of queries at `column`. The rows lie far apart, and the
  /// processor does not see them coming.
  HWY_INLINE void request(const KeyHead& head, int64_t row, int64_t column) const {
    if (column % 16 != 0) return;
    for (int64_t i = column; i < tile_.width; i += pitch) request_line(head.address(row, i));
  }

 private:
  const QueryTile& tile_;
  int64_t count_;
  /// The positions that each query sees. The spare lanes repeat the last query.
  PerQuery<int32_t> first_{};
  PerQuery<int32_t> last_{};
  PerQuery<uint32_t> dropout_keys_{};
};

/// Of `count` vectors that lie one below the other.
HWY_INLINE Vector maximum_down(const float* column, int64_t count) {
  Vector most = hn::Load(floats, column + (count - 1) * pitch);
  for (int64_t i = 0; i + 1 < count; i += 2) {
    most = hn::Max(most, hn::Max(hn::Load(floats, column + i * pitch), hn::Load(floats, column + (i + 1) * pitch)));
  }
  return most;
}

HWY_INLINE void scale_down(float* column, int64_t count, Vector factor) {
  for (float* at = column; at < column + count * pitch; at += pitch)
    hn::Store(hn::Load(floats, at) * factor, floats, at);
}

void forward(const QueryTile& tile) {
  const Queries queries(tile);
  const auto buffers = own_buffers<2>(tile.width);
  float* const q_across = buffers[0];
  float* const out_across = buffers[1];
  queries.pack_across(tile.q, q_across, queries.score_word());
  std::fill_n(out_across, tile.width * pitch, 0.0F);
  Scores weights;
  PerQuery<float> sums{};
  PerQuery<float> maxima{};
  // Finite, since a query may see nothing of its first tiles.
  maxima.fill(std::numeric_limits<float>::lowest());

  queries.for_each_key_tile([&](const KeyTile& at) HWY_ATTR {
    queries.score(weights, at, tile.k, q_across, queries.score_word());
    queries.cap(weights, at);
    queries.hide_unseen(weights, at);
    const Vector scale = all(tile.scale);
    for (int64_t i = at.begin; i < at.end; i += lanes) {
      const Vector before = hn::Load(floats, &maxima[i]);
      const Vector most = hn::Max(before, maximum_down(&weights[i], at.keys.length) * scale);
      Vector sum = all(0);
      for (int64_t key = 0; key < at.keys.length; ++key) {
        queries.request(tile.v, at.keys.row + key, i);
        queries.request(tile.k, at.keys.row + at.keys.length + key, i);
        const Vector weight = decay(hn::MulSub(hn::Load(floats, &weights[key * pitch + i]), scale, most));
        hn::Store(weight, floats, &weights[key * pitch + i]);
        sum += weight;
      }
      const Vector shrink = decay(before - most);
      if (!hn::AllTrue(floats, before == most)) scale_down(out_across + i, tile.width, shrink);
      hn::Store(hn::MulAdd(hn::Load(floats, &sums[i]), shrink, sum), floats, &sums[i]);
      hn::Store(most, floats, &maxima[i]);
    }
    queries.drop(weights, at);
    queries.add_to_queries(out_across, at, tile.v, weights);
  });

  for (int64_t i = 0; i < queries.columns(); i += lanes) {
    scale_down(out_across + i, tile.width, all(1) / hn::Load(floats, &sums[i]));
  }
  queries.unpack_across(out_across, q_across, tile.out);
  for (int64_t i = 0; i < tile.queries.length; ++i) {
    *tile.log_sums.row(tile.queries.row + i) = maxima[i] + std::log(sums[i]);
  }
}

void backward(const QueryTile& tile, const HeadGradients& gradients) {
  const Queries queries(tile);
  const auto buffers = own_buffers<5>(tile.width);
  float* const q_across = buffers[0];
  float* const q_along = buffers[1];
  float* const grad_across = buffers[2];
  float* const grad_along = buffers[3];
  float* const dq_across = buffers[4];
  queries.pack_along(tile.q, q_along);
  queries.pack_across(tile.q, q_across, queries.score_word());
  queries.pack_along(gradients.out, grad_along);
  queries.pack_across(gradients.out, grad_across, queries.word());
  std::fill_n(dq_across, tile.width * pitch, 0.0F);
  Scores weights;
  Scores slopes;
  PerQuery<float> means{};
  PerQuery<float> log_sums{};
  for (int64_t i = 0; i < tile.queries.length; ++i) {
    const int64_t row = tile.queries.row + i;
    means[i] = rows().dot(gradients.out.row(row), tile.out.row(row), tile.width);
    log_sums[i] = *tile.log_sums.row(row);
  }

  queries.for_each_key_tile([&](const KeyTile& at) HWY_ATTR {
    queries.score(weights, at, tile.k, q_across, queries.score_word());
    queries.cap(weights, at);
    queries.hide_unseen(weights, at);
    queries.score(slopes, at, tile.v, grad_across, queries.word());
    queries.drop(slopes, at);
    const bool caps = tile.cap != 0;
    const Vector per_cap = all(caps ? 1 / tile.cap : 0);
    const Vector scale = all(tile.scale);
    for (int64_t i = at.begin; i < at.end; i += lanes) {
      const Vector log_sum = hn::Load(floats, &log_sums[i]);
      const Vector mean = hn::Load(floats, &means[i]);
      for (int64_t key = 0; key < at.keys.length; ++key) {
        queries.request(tile.k, at.keys.row + at.keys.length + key, i);
        queries.request(tile.v, at.keys.row + at.keys.length + key, i);
        const int64_t here = key * pitch + i;
        const Vector score = hn::Load(floats, &weights[here]);
        const Vector weight = decay(hn::MulSub(score, scale, log_sum));
        Vector slope = weight * (hn::Load(floats, &slopes[here]) - mean) * scale;
        // The cap's slope is 1 - tanh^2, and comes out as 0 for a key that is hidden.
        if (caps) slope *= hn::Max(hn::NegMulAdd(score * per_cap, score * per_cap, all(1)), all(0));
        hn::Store(weight, floats, &weights[here]);
        hn::Store(slope, floats, &slopes[here]);
      }
    }
    queries.drop(weights, at);
    queries.add_to_queries(dq_across, at, tile.k, slopes);
    queries.add_to_keys(gradients.k, gradients.root_shift, at, q_along, slopes);
    queries.add_to_keys(gradients.v, gradients.root_shift, at, grad_along, weights);
  });
  queries.unpack_across(dq_across, q_across, gradients.q);
}

}  // namespace

const Attention* attention_table() {
  static constexpr Attention table{forward, backward};
  return &table;
}

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::simd {

HWY_EXPORT(attention_table);

const Attention& attention() { return *HWY_DYNAMIC_DISPATCH(attention_table)(); }

}  // namespace burnish::simd
#endif
