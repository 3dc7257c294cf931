#pragma once

#include <algorithm>

#include "ops/kernels/gpu/element_kernels.h"

// An adapter's products, on tensor cores. They are so thin that memory bounds them, so dropout and the scale are
// applied on the way, and those of all layers with one input are one launch. Widths are whole packs.
//
// They run on blocks of `thin::warps` warps:
// - `block.each_warp(f)` calls f(warp), and then waits for all. `block.each_thread(f)` calls f(index).
// - `warp.each_lane(f)` calls f(lane), and waits for its lanes before and after.
// - `warp.tile(0)` and `warp.tile(1)` each hold a Tile.
// - `warp.multiply(sum, a, b)` adds a product of two Fragments to a `Warp::Sum`, which starts as `warp.zeros()`.
// - `warp.store(sum, offset, pitch)` writes that to `warp.sums()`, and spoils the tiles. `block.sums_of(i)` is the
// same.

namespace burnish::gpu {
namespace thin {

constexpr int warps = 8;
constexpr int lanes = 32;
/// Of a fragment, and the longer one of a tile.
constexpr int side = 16;
constexpr int run = 64;
/// With a spare pack in each row, against conflicts of shared memory's banks.
constexpr int tile_packs = side * (run / full_pack + 1);
constexpr int sums_pitch = run + 4;

C10_HOST_DEVICE constexpr int count_of(int size, int each) { return (size + each - 1) / each; }

/// A matrix whose rows are contiguous, or the transpose of one.
struct Factor {
  const void* data = nullptr;
  /// As it is stored.
  int rows = 0;
  int packs = 0;
  bool transposed = false;

  [[nodiscard]] C10_HOST_DEVICE int height() const { return transposed ? packs * full_pack : rows; }
  [[nodiscard]] C10_HOST_DEVICE int width() const { return transposed ? rows : packs * full_pack; }
};

/// `side` by `side` elements of a tile.
template <class T>
struct Fragment {
  const T* first;
  int pitch;
  bool transposed;
};

/// `side` by `run` elements of a factor, or `run` by `side`, from (top, left) on. Past the factor's end it has zeros.
template <class P>
class Tile {
 public:
  /// What one lane moves.
  struct Share {
    P packs[side * run / full_pack / lanes];
  };

  C10_HOST_DEVICE Tile(P* room, const Factor& factor, int top, int left, bool is_tall)
      : room_(room),
        factor_(factor),
        first_row_(factor.transposed ? left : top),
        first_pack_((factor.transposed ? top : left) / full_pack),
        is_narrow_(is_tall != factor.transposed) {}

  [[nodiscard]] C10_HOST_DEVICE Share fetch(int lane) const {
    Share share;
    for_packs(lane, [&](int turn, int row, int pack) {
      share.packs[turn] = is_inside(row, pack)
                              ? P::load(factor_.data, int64_t{first_row_ + row} * factor_.packs + first_pack_ + pack)
                              : P::of([](int) { return 0.0F; });
    });
    return share;
  }

  C10_HOST_DEVICE void keep(int lane, const Share& share, const DropMask& mask = {}) const {
    for_packs(lane, [&](int turn, int row, int pack) {
      room_[row * pitch() + pack] = is_inside(row, pack)
                                        ? mask.applied(share.packs[turn], first_row_ + row, first_pack_ + pack)
                                        : share.packs[turn];
    });
  }

  /// They are counted along its longer side.
  [[nodiscard]] C10_HOST_DEVICE Fragment<typename P::Value> fragment(int index) const {
    return {room_[is_narrow_ ? index * side * pitch() : index * side / full_pack].values, pitch() * full_pack,
            factor_.transposed};
  }

 private:
  [[nodiscard]] C10_HOST_DEVICE int pitch() const { return is_narrow_ ? side / full_pack : tile_packs / side; }

  [[nodiscard]] C10_HOST_DEVICE bool is_inside(int row, int pack) const {
    return first_row_ + row < factor_.rows && first_pack_ + pack < factor_.packs;
  }

  template <class Work>
  C10_HOST_DEVICE void for_packs(int lane, const Work& work) const {
    const int shift = is_narrow_ ? 1 : 3;
    BURNISH_UNROLL
    for (int turn = 0; turn < side * run / full_pack / lanes; ++turn) {
      const int place = turn * lanes + lane;
      work(turn, place >> shift, place & ((1 << shift) - 1));
    }
  }

  P* room_;
  const Factor& factor_;
  int first_row_;
  int first_pack_;
  /// Whether its stored rows are the shorter side.
  bool is_narrow_;
};

/// out = scale * dropped(wide) * thin. A block makes one fragment, and its warps divide the long sum.
struct Contraction {
  Factor wide;
  DropMask mask;
  Factor thin;
  float scale = 1;
  void* out = nullptr;
  int row_stride = 0;
  int column_stride = 0;
  /// Whether `out` is an fp32 gradient, which it adds to.
  bool is_gradient = false;

  [[nodiscard]] C10_HOST_DEVICE int blocks() const {
    return count_of(wide.height(), side) * count_of(thin.width(), side);
  }

  template <class P, class Block>
  C10_HOST_DEVICE void run_block(Block& block, int index) const {
    const int across = count_of(thin.width(), side);
    const int top = index / across * side;
    const int left = index % across * side;
    block.each_warp([&](auto& warp) {
      auto sum = warp.zeros();
      for (int done = warp.index * run; done < wide.width(); done += warps * run) {
        const Tile<P> a(warp.tile(0), wide, top, done, false);
        const Tile<P> b(warp.tile(1), thin, done, left, true);
        warp.each_lane([&](int lane) {
          const auto of_a = a.fetch(lane);
          b.keep(lane, b.fetch(lane));
          a.keep(lane, of_a, mask);
        });
        BURNISH_UNROLL
        for (int i = 0; i < run / side; ++i) warp.multiply(sum, a.fragment(i), b.fragment(i));
      }
      warp.store(sum, 0, side);
    });
    static_assert(warps * lanes == side * side);
    block.each_thread([&](int thread) {
      const int row = top + thread / side;
      const int column = left + thread % side;
      if (row >= wide.height() || column >= thin.width()) return;
      float total = 0;
      for (int i = 0; i < warps; ++i) total += block.sums_of(i)[thread];
      const int64_t place = int64_t{row} * row_stride + int64_t{column} * column_stride;
      if (is_gradient) {
        static_cast<float*>(out)[place] += scale * total;
      } else {
        static_cast<typename P::Value*>(out)[place] = scale * total;
      }
    });
  }
};

/// The layers that one launch can serve.
constexpr int most_siblings = 4;

/// out = the sum of dropped(low * wide), or += that. A warp makes one tile.
struct Expansion {
  struct Term {
    Factor low;
    Factor wide;
    DropMask mask;
  };

  void* out = nullptr;
  bool adds = false;
  int count = 0;
  Term terms[most_siblings];

  [[nodiscard]] C10_HOST_DEVICE int blocks() const {
    return count_of(terms[0].low.rows, warps * side) * count_of(terms[0].wide.width(), run);
  }

  template <class P, class Block>
  C10_HOST_DEVICE void run_block(Block& block, int index) const {
    const int across = count_of(terms[0].wide.width(), run);
    block.each_warp([&](auto& warp) {
      const int top = (index / across * warps + warp.index) * side;
      const int left = index % across * run;
      // Terms without dropout are summed before they are written.
      for (int first = 0, end = 1; first < count && top < terms[0].low.rows; first = end++) {
        while (end < count && terms[first].mask.keys == nullptr && terms[end].mask.keys == nullptr) ++end;
        sum_terms<P>(warp, first, end, top, left);
        warp.each_lane([&](int lane) { write<P>(warp.sums(), lane, terms[first].mask, top, left, adds || first > 0); });
      }
    });
  }

  template <class P, class Warp>
  C10_HOST_DEVICE void sum_terms(Warp& warp, int first, int end, int top, int left) const {
    typename Warp::Sum sums[run / side];
    BURNISH_UNROLL
    for (auto& sum : sums) sum = warp.zeros();
    for (int i = first; i < end; ++i) {
      const Term& term = terms[i];
      for (int done = 0; done < term.low.width(); done += side) {
        const Tile<P> a(warp.tile(0), term.low, top, done, false);
        const Tile<P> b(warp.tile(1), term.wide, done, left, false);
        warp.each_lane([&](int lane) {
          const auto of_a = a.fetch(lane);
          b.keep(lane, b.fetch(lane));
          a.keep(lane, of_a);
        });
        BURNISH_UNROLL
        for (int j = 0; j < run / side; ++j) warp.multiply(sums[j], a.fragment(0), b.fragment(j));
      }
    }
    BURNISH_UNROLL
    for (int j = 0; j < run / side; ++j) warp.store(sums[j], j * side, sums_pitch);
  }

  template <class P>
  C10_HOST_DEVICE void write(const float* sums, int lane, const DropMask& mask, int top, int left, bool keeps) const {
    using Floats = typename P::Floats;
    constexpr int in_a_row = run / full_pack;
    const int packs = terms[0].wide.width() / full_pack;
    BURNISH_UNROLL
    for (int turn = 0; turn < side * in_a_row / lanes; ++turn) {
      const int own_row = (turn * lanes + lane) / in_a_row;
      const int row = top + own_row;
      const int pack = left / full_pack + lane % in_a_row;
      if (row >= terms[0].low.rows || pack >= packs) continue;
      const float* const own = &sums[own_row * sums_pitch + lane % in_a_row * full_pack];
      const Floats term = mask.applied(Floats::of([&](int j) { return own[j]; }), row, pack);
      const int64_t place = int64_t{row} * packs + pack;
      const P before = keeps ? P::load(out, place) : P::of([](int) { return 0.0F; });
      P::of([&](int j) { return before[j] + term[j]; }).store(out, place);
    }
  }
};

}  // namespace thin

/// Products that do not depend on each other. Their blocks take turns, so what several read is still in the cache.
struct ThinProducts {
  int contraction_count = 0;
  int expansion_count = 0;
  thin::Contraction contractions[2 * thin::most_siblings];
  thin::Expansion expansions[thin::most_siblings];

  void add(const thin::Contraction& product) { contractions[contraction_count++] = product; }
  void add(const thin::Expansion& product) { expansions[expansion_count++] = product; }

  [[nodiscard]] int64_t blocks() const {
    int64_t most = 0;
    for (int i = 0; i < contraction_count; ++i) most = std::max<int64_t>(most, contractions[i].blocks());
    for (int i = 0; i < expansion_count; ++i) most = std::max<int64_t>(most, expansions[i].blocks());
    return most * (contraction_count + expansion_count);
  }

  template <class P, class Block>
  C10_HOST_DEVICE void operator()(P /*type*/, Block block, uint32_t index) const {
    const auto which = static_cast<int>(index % (contraction_count + expansion_count));
    const auto own = static_cast<int>(index / (contraction_count + expansion_count));
    if (which < contraction_count) {
      if (own < contractions[which].blocks()) contractions[which].run_block<P>(block, own);
    } else if (const thin::Expansion& product = expansions[which - contraction_count]; own < product.blocks()) {
      product.run_block<P>(block, own);
    }
  }
};

}  // namespace burnish::gpu
