// Attention for a lone query. It is bound by reading the cache, so it goes through the keys in blocks that stay in the
// first-level cache for all heads, and asks for each block while it works on the one before.

#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/kernels/cpu/simd_attention.h"
#include "ops/kernels/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/cpu/simd_lone_query.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "ops/kernels/cpu/simd_pack-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace burnish::simd::HWY_NAMESPACE {
namespace {

/// The keys that the query sees, in blocks of at most `lanes`. A block's position is its place among them.
void find_blocks(const QueryTile& tile, std::vector<Run>& blocks) {
  blocks.clear();
  int64_t seen = 0;
  for (const auto& [row, length, position] : tile.keys) {
    const int64_t end = std::min(length, tile.visibility.last(tile.queries.position) + 1 - position);
    for (int64_t i = std::max<int64_t>(0, tile.visibility.first(tile.queries.position) - position); i < end;
         i += lanes) {
      seen += blocks.emplace_back(Run{row + i, std::min(lanes, end - i), seen}).length;
    }
  }
}

template <class Stored>
HWY_INLINE Vector load_row(const Stored* at, int64_t count = lanes) {
  return FloatReader<Stored>({at})(0, count);
}

/// Lane i is the dot product of `x` with row i of `count` that lie `stride` apart.
template <class Stored>
HWY_INLINE Vector dots(const float* x, const Stored* rows, int64_t stride, int64_t count, int64_t width) {
  Vector sums[lanes];
  HWY_UNROLL(16)
  for (Vector& sum : sums) sum = all(0);
  const auto add = [&](const auto& load) HWY_ATTR __attribute__((always_inline)) {
    const Vector part = load(x);
    const Stored* row = rows;
    HWY_UNROLL(16)
    for (int64_t i = 0; i < lanes; ++i, row = opaque(row + stride)) {
      if (i < count) sums[i] = hn::MulAdd(part, load(row), sums[i]);
    }
  };
  int64_t done = 0;
  for (; done + lanes <= width; done += lanes) add([&](const auto* at) HWY_ATTR { return load_row(at + done); });
  if (done < width) add([&](const auto* at) HWY_ATTR { return load_row(at + done, width - done); });

  // Each round adds neighbouring lanes, and so packs two vectors into one.
  HWY_UNROLL(4)
  for (int64_t left = lanes / 2; left > 0; left /= 2) {
    HWY_UNROLL(8)
    for (int64_t i = 0; i < left; ++i) {
      sums[i] =
          hn::ConcatEven(floats, sums[2 * i + 1], sums[2 * i]) + hn::ConcatOdd(floats, sums[2 * i + 1], sums[2 * i]);
    }
  }
  return sums[0];
}

/// Adds such rows to `y`, each times its weight.
template <class Stored>
HWY_INLINE void add_rows(float* y, const float* weights, const Stored* rows, int64_t stride, int64_t count,
                         int64_t width) {
  // Several sums at once hide the latency of each.
  constexpr int64_t together = 4;
  int64_t done = 0;
  for (; done + together * lanes <= width; done += together * lanes) {
    Vector sums[together];
    for (int64_t v = 0; v < together; ++v) sums[v] = hn::LoadU(floats, y + done + v * lanes);
    const Stored* row = rows + done;
    for (int64_t i = 0; i < count; ++i, row = opaque(row + stride)) {
      for (int64_t v = 0; v < together; ++v) sums[v] = hn::MulAdd(all(weights[i]), load_row(row + v * lanes), sums[v]);
    }
    for (int64_t v = 0; v < together; ++v) hn::StoreU(sums[v], floats, y + done + v * lanes);
  }
  for (; done < width; done += lanes) {
    Vector sum = hn::LoadN(floats, y + done, width - done);
    for (int64_t i = 0; i < count; ++i) {
      sum = hn::MulAdd(all(weights[i]), load_row(rows + i * stride + done, width - done), sum);
    }
    hn::StoreN(sum, floats, y + done, width - done);
  }
}

/// Asks for one of so many parts of a block, whose rows have `width` elements that matter.
HWY_INLINE void request_part(const KeyHead& cache, const Run& block, int64_t width, int64_t part, int64_t parts) {
  const int64_t line = 512 / element_bits(cache.element);
  for (int64_t i = part; i < block.length; i += parts) {
    for (int64_t at = 0; at < width; at += line) request_line(cache.address(block.row + i, at));
  }
}

template <class Stored>
void attend_to_stored(const QueryTile& tile, int64_t groups, int64_t sharing) {
  const auto stored = [](const KeyHead& head, int64_t row, int64_t column) {
    return static_cast<const Stored*>(head.data) + row * head.stride + column;
  };
  thread_local std::vector<Run> own_blocks;
  thread_local std::vector<float> own_weights;
  find_blocks(tile, own_blocks);
  const std::span<const Run> blocks = own_blocks;
  const int64_t heads = groups * sharing;
  const int64_t width = tile.width;
  const int64_t seen = blocks.back().position + blocks.back().length;
  // A head's scores are written in whole vectors, and later have their sum after them.
  const int64_t room = seen + lanes;
  own_weights.resize(std::max<size_t>(own_weights.size(), heads * room));
  float* const weights = own_weights.data();

  const float* const q = tile.q.row(tile.queries.row);
  for (size_t i = 0; i < blocks.size(); ++i) {
    const auto [row, length, place] = blocks[i];
    const bool is_last = i + 1 == blocks.size();
    for (int64_t group = 0, head = 0; group < groups; ++group) {
      for (; head < (group + 1) * sharing; ++head) {
        request_part(is_last ? tile.v : tile.k, blocks[is_last ? 0 : i + 1], groups * width, head, heads);
        const Stored* const keys = stored(tile.k, row, group * width);
        const Vector scores = length == lanes ? dots(q + head * width, keys, tile.k.stride, lanes, width)
                                              : dots(q + head * width, keys, tile.k.stride, length, width);
        hn::StoreU(tile.cap == 0 ? scores : softly_capped(scores, tile.cap), floats, weights + head * room + place);
      }
    }
  }

  for (int64_t head = 0; head < heads; ++head) {
    float* const own = weights + head * room;
    const float most = rows().maximum(own, seen) * tile.scale;
    own[seen] = rows().exponentiate(own, seen, tile.scale, most);
    tile.log_sums.row(tile.queries.row)[head] = most + std::log(own[seen]);
  }

  float* const out = tile.out.row(tile.queries.row);
  std::fill_n(out, heads * width, 0.0F);
  for (size_t i = 0; i < blocks.size(); ++i) {
    const auto [row, length, place] = blocks[i];
    for (int64_t group = 0, head = 0; group < groups; ++group) {
      for (; head < (group + 1) * sharing; ++head) {
        if (i + 1 < blocks.size()) request_part(tile.v, blocks[i + 1], groups * width, head, heads);
        add_rows(out + head * width, weights + head * room + place, stored(tile.v, row, group * width), tile.v.stride,
                 length, width);
      }
    }
  }
  for (int64_t head = 0; head < heads; ++head) rows().scale(out + head * width, width, 1 / weights[head * room + seen]);
}

}  // namespace

void attend_alone_in_blocks(const QueryTile& tile, int64_t groups, int64_t sharing) {
  (tile.k.element == Element::f32 ? attend_to_stored<float> : attend_to_stored<hwy::bfloat16_t>)(tile, groups, sharing);
}

}  // namespace burnish::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::simd {

HWY_EXPORT(attend_alone_in_blocks);

void attend_alone(const QueryTile& tile, int64_t groups, int64_t sharing) {
  HWY_DYNAMIC_DISPATCH(attend_alone_in_blocks)(tile, groups, sharing);
}

}  // namespace burnish::simd
#endif
