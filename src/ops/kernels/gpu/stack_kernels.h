#pragma once

#include "ops/kernels/gpu/element_kernels.h"
#include "ops/kernels/gpu/team.h"

// The kernels around a product with a stack of matrices. Widths and strides count packs.

namespace burnish::gpu {

/// Copies or dequantises some matrices of one shape. Their addresses are among the launch's arguments, so that it
/// uploads nothing and can be part of a graph.
struct Stack {
  static constexpr Rows rows = Rows::any_width;
  static constexpr size_t most_matrices = 64;

  /// As in Quantized.
  struct Source {
    const void* values;
    const float* levels;
    /// Null unless the values are codes.
    const void* scales;
    const float* scale_levels;
    uint32_t block;
    bool has_four_bits;
    bool has_zeros;
  };

  void* out;
  int64_t matrix_stride;
  int64_t row_stride;
  uint32_t height;
  int packs;
  Source sources[most_matrices];

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t row) const {
    const Source source = sources[row / height];
    const uint32_t first = row % height * packs;
    P* const target = static_cast<P*>(out) + row / height * matrix_stride + row % height * row_stride;
    if (source.scales == nullptr) {
      return for_share(
          team, packs, [&](int i) { return P::load(source.values, first + i); },
          [&](int i, const P& pack) { target[i] = pack; });
    }
    const auto* const numbers = static_cast<const float*>(source.scales);
    const auto scale_of = [&](int i) {
      const uint32_t block = (first + i) / source.block;
      if (source.scale_levels == nullptr) return numbers[source.has_zeros ? 2 * block : block];
      return source.scale_levels[static_cast<const uint8_t*>(source.scales)[block]];
    };
    if (!source.has_four_bits) {
      for (int i = team.member(); i < packs; i += team.size()) {
        const int8_t* codes = static_cast<const int8_t*>(source.values) + int64_t{first + i} * P::size;
        const float scale = scale_of(i);
        target[i] = P::of([&](int j) {
          return (source.levels == nullptr ? static_cast<float>(codes[j])
                                           : source.levels[static_cast<uint8_t>(codes[j])]) *
                 scale;
        });
      }
      return;
    }
    struct Codes {
      uint32_t word;
      float scale;
      float zero;
    };
    const auto zero_of = [&](int i) { return source.has_zeros ? numbers[(first + i) / source.block * 2 + 1] : 0.0F; };
    // A byte has its first code in the high bits.
    const auto word_at = [&](uint32_t i) -> uint32_t {
      if constexpr (P::size > 1) return static_cast<const uint32_t*>(source.values)[i];
      return static_cast<const uint8_t*>(source.values)[i / 2] << 4 * (i % 2);
    };
    for_share(
        team, packs, [&](int i) { return Codes{word_at(first + i), scale_of(i), zero_of(i)}; },
        [&](int i, const Codes& codes) {
          target[i] =
              P::of([&](int j) { return (source.levels[codes.word >> 4 * (j ^ 1) & 15] - codes.zero) * codes.scale; });
        });
  }
};

/// Makes a row the sum of `count` rows of `x`, in the order that they are named.
struct SumRows {
  static constexpr Rows rows = Rows::any_width;

  void* out;
  int64_t stride;
  const void* x;
  const int64_t* named;
  int count;
  int packs;

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t row) const {
    const int64_t* const own = named + int64_t{row} * count;
    P* const target = static_cast<P*>(out) + row * stride;
    if (count == 1) {
      const int64_t start = own[0] * packs;
      return for_share(
          team, packs, [&](int i) { return P::load(x, start + i); }, [&](int i, const P& pack) { target[i] = pack; });
    }
    for (int i = team.member(); i < packs; i += team.size()) {
      typename P::Floats sum = {};
      for_share(
          Solo(), count, [&](int term) { return P::load(x, own[term] * packs + i); },
          [&](int, const P& pack) { P::each([&](int j) { sum.values[j] += pack[j]; }); });
      target[i] = P::of([&](int j) { return sum[j]; });
    }
  }
};

/// The gated units of a row that has its gates and then its ups, times its share.
struct SharedGlu {
  void* out;
  int64_t stride;
  const void* wide;
  const void* shares;
  uint32_t packs;
  GateCurve curve;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t index) const {
    const int64_t row = index / packs;
    const P gate = P::load(wide, index + row * packs);
    const P up = P::load(wide, index + (row + 1) * packs);
    const float share = P::Single::load(shares, row)[0];
    P::of([&](int j) {
      return gate[j] * opening(gate[j], curve) * up[j] * share;
    }).store(out, row * stride + index % packs);
  }
};

struct SharedGluBackward {
  static constexpr Rows rows = Rows::any_width;

  void* grad_wide;
  int64_t stride;
  void* grad_shares;
  const void* grads;
  const void* wide;
  const void* shares;
  int packs;
  GateCurve curve;

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t row) const {
    const int64_t start = int64_t{row} * packs;
    const float share = P::Single::load(shares, row)[0];
    typename Team::Sum own = 0;
    for (int i = team.member(); i < packs; i += team.size()) {
      const P grad = P::load(grads, start + i);
      const P gate = P::load(wide, 2 * start + i);
      const P up = P::load(wide, 2 * start + packs + i);
      const auto open = P::Floats::of([&](int j) { return opening(gate[j], curve); });
      P::each([&](int j) { own += grad[j] * gate[j] * open[j] * up[j]; });
      P::of([&](int j) {
        return share * grad[j] * up[j] * slope_of_gate(gate[j], open[j], curve);
      }).store(grad_wide, row * stride + i);
      P::of([&](int j) { return share * grad[j] * gate[j] * open[j]; }).store(grad_wide, row * stride + packs + i);
    }
    const float total = team.sum(own);
    if (team.member() == 0) P::Single::of([&](int) { return total; }).store(grad_shares, row);
  }
};

}  // namespace burnish::gpu
