#pragma once

#include "ops/kernels/gpu/element_kernels.h"
#include "ops/kernels/gpu/team.h"

// The kernels around a product with a stack of matrices. Widths and strides count packs.

namespace burnish::gpu {

/// Dequantises some matrices of one shape. Their addresses are among the launch's arguments, so that it uploads nothing
/// and can be part of a graph.
struct Widen {
  static constexpr Rows rows = Rows::any_width;
  static constexpr size_t most_sources = 64;

  /// As in Quantized.
  struct Source {
    const uint8_t* codes;
    const float* levels;
    const uint8_t* scales;
    const float* scale_levels;
    uint32_t block;
    bool has_four_bits;
    bool has_zeros;
  };

  void* out;
  int64_t matrix_stride;
  int64_t row_stride;
  /// Optional. The matrix of an empty group is left out.
  const int32_t* ends;
  /// The rows of a matrix of the result, of a source, and of one of its members.
  uint32_t height;
  uint32_t source_rows;
  uint32_t member_rows;
  /// In bytes.
  uint32_t member_codes;
  uint32_t member_scales;
  int packs;
  Source sources[most_sources];

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t row) const {
    const uint32_t matrix = row / height;
    if (ends != nullptr && ends[matrix] == (matrix == 0 ? 0 : ends[matrix - 1])) return;
    const Source source = sources[row / source_rows];
    const int64_t member = row % source_rows / member_rows;
    const uint8_t* const codes = source.codes + member * member_codes;
    const uint8_t* const scales = source.scales + member * member_scales;
    const uint32_t first = row % member_rows * packs;
    P* const target = static_cast<P*>(out) + matrix * matrix_stride + row % height * row_stride;

    const auto* const numbers = reinterpret_cast<const float*>(scales);
    const auto scale_of = [&](int i) {
      const uint32_t block = (first + i) / source.block;
      if (source.scale_levels == nullptr) return numbers[source.has_zeros ? 2 * block : block];
      return source.scale_levels[256 * member + scales[block]];
    };
    if (!source.has_four_bits) {
      struct alignas(P::size) Bytes {
        int8_t codes[P::size];
      };
      for (int i = team.member(); i < packs; i += team.size()) {
        const Bytes bytes = reinterpret_cast<const Bytes*>(codes)[first + i];
        const float scale = scale_of(i);
        target[i] = P::of([&](int j) {
          return (source.levels == nullptr ? static_cast<float>(bytes.codes[j])
                                           : source.levels[static_cast<uint8_t>(bytes.codes[j])]) *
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
      if constexpr (P::size > 1) return reinterpret_cast<const uint32_t*>(codes)[i];
      return codes[i / 2] << 4 * (i % 2);
    };
    for_share(
        team, packs, [&](int i) { return Codes{word_at(first + i), scale_of(i), zero_of(i)}; },
        [&](int i, const Codes& some) {
          target[i] =
              P::of([&](int j) { return (source.levels[some.word >> 4 * (j ^ 1) & 15] - some.zero) * some.scale; });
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

/// Where a row has its gates and its ups, and what they make: gate * opening(gate) * (up + up_offset), after both have
/// been cut at the limit.
struct GatedRow {
  /// Of its gates.
  uint32_t packs;
  GateCurve curve;
  float limit;
  float up_offset;
  bool is_interleaved;

  template <class P>
  struct Pair {
    P gate;
    P up;
  };

  template <class P>
  C10_HOST_DEVICE Pair<P> load(const void* rows, int64_t start, uint32_t i) const {
    if (!is_interleaved) return {P::load(rows, start + i), P::load(rows, start + packs + i)};
    const P low = P::load(rows, start + 2 * int64_t{i});
    const P high = P::load(rows, start + 2 * int64_t{i} + 1);
    const auto at = [&](int j) { return j < P::size ? low[j % P::size] : high[j % P::size]; };
    return {P::of([&](int j) { return at(2 * j); }), P::of([&](int j) { return at(2 * j + 1); })};
  }

  template <class P>
  C10_HOST_DEVICE void store(void* rows, int64_t start, uint32_t i, const Pair<P>& pair) const {
    if (!is_interleaved) {
      pair.gate.store(rows, start + i);
      return pair.up.store(rows, start + packs + i);
    }
    const auto at = [&](int j) { return j % 2 == 0 ? pair.gate[j / 2] : pair.up[j / 2]; };
    P::of(at).store(rows, start + 2 * int64_t{i});
    P::of([&](int j) { return at(P::size + j); }).store(rows, start + 2 * int64_t{i} + 1);
  }

  // Unlike fminf and fmaxf, these keep a NaN.
  [[nodiscard]] C10_HOST_DEVICE float cut_gate(float gate) const { return gate > limit ? limit : gate; }
  [[nodiscard]] C10_HOST_DEVICE float factor(float up) const {
    return (up < -limit ? -limit : cut_gate(up)) + up_offset;
  }
};

/// The gated units of a row, times its share.
struct SharedGlu {
  void* out;
  int64_t stride;
  const void* wide;
  const void* shares;
  GatedRow form;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t index) const {
    const int64_t row = index / form.packs;
    const auto pair = form.load<P>(wide, 2 * row * form.packs, index % form.packs);
    const float share = P::Single::load(shares, row)[0];
    P::of([&](int j) {
      const float gate = form.cut_gate(pair.gate[j]);
      return gate * opening(gate, form.curve) * form.factor(pair.up[j]) * share;
    }).store(out, row * stride + index % form.packs);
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
  GatedRow form;

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t row) const {
    const int64_t start = int64_t{row} * form.packs;
    const float share = P::Single::load(shares, row)[0];
    typename Team::Sum own = 0;
    for (uint32_t i = team.member(); i < form.packs; i += team.size()) {
      const P grad = P::load(grads, start + i);
      const auto given = form.load<P>(wide, 2 * start, i);
      GatedRow::Pair<P> slopes;
      P::each([&](int j) {
        const float gate = form.cut_gate(given.gate[j]);
        const float open = opening(gate, form.curve);
        const float up = form.factor(given.up[j]);
        own += grad[j] * gate * open * up;
        slopes.gate.values[j] =
            given.gate[j] > form.limit ? 0 : share * grad[j] * up * slope_of_gate(gate, open, form.curve);
        slopes.up.values[j] = fabsf(given.up[j]) > form.limit ? 0 : share * grad[j] * gate * open;
      });
      form.store(grad_wide, row * stride, i, slopes);
    }
    const float total = team.sum(own);
    if (team.member() == 0) P::Single::of([&](int) { return total; }).store(grad_shares, row);
  }
};

}  // namespace burnish::gpu
