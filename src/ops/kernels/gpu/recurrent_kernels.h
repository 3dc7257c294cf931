#pragma once

#include "ops/kernels/gpu/element_kernels.h"
#include "ops/kernels/gpu/team.h"

// Element kernels of recurrent layers. See ops/kernels/recurrent.h for what they compute.

namespace burnish::gpu {

/// What the kernels of a convolution share. It always has `most` taps here, of which the first may be absent.
struct Taps {
  static constexpr int most = 4;

  const void* x;
  const int64_t* history;
  const float* weights;
  /// Optional.
  const float* bias;
  int absent;
  /// Of a row.
  uint32_t packs;
  bool then_silu;

  template <class P>
  struct Window {
    P inputs[most];
    typename P::Floats sum;
  };

  template <class P>
  C10_HOST_DEVICE typename P::Floats weight(int tap, uint32_t pack) const {
    return P::Floats::load(weights, int64_t{tap - absent} * packs + pack);
  }

  /// What a token reads, and the sum before the activation.
  template <class P>
  C10_HOST_DEVICE Window<P> window(int64_t token, uint32_t pack) const {
    using Floats = typename P::Floats;
    Window<P> found{.sum = bias != nullptr ? Floats::load(bias, pack) : Floats{}};
    BURNISH_UNROLL
    for (int tap = 0; tap < most; ++tap) {
      const int64_t row = tap == most - 1 ? token : tap < absent ? -1 : history[token * (most - 1) + tap];
      found.inputs[tap] = row >= 0 ? P::load(x, row * packs + pack) : P::of([](int) { return 0.0F; });
    }
    BURNISH_UNROLL
    for (int tap = 0; tap < most; ++tap) {
      if (tap < absent) continue;
      const Floats own = weight<P>(tap, pack);
      P::each([&](int j) { found.sum.values[j] += own[j] * found.inputs[tap][j]; });
    }
    return found;
  }
};

struct Convolve {
  Taps taps;
  void* y;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t index) const {
    const auto sum = taps.window<P>(index / taps.packs, index % taps.packs).sum;
    P::of([&](int j) { return taps.then_silu ? sum[j] * sigmoid(sum[j]) : sum[j]; }).store(y, index);
  }
};

/// For one pack of a run of tokens: the gradient before the activation, and the run's part of the weights' gradients.
struct ConvolveSlopes {
  static constexpr int64_t run = 32;

  Taps taps;
  const void* grads;
  int64_t tokens;
  void* slopes;
  /// For each run, a row for each of the `most` taps and one for the bias.
  float* parts;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t index) const {
    using Floats = typename P::Floats;
    const int64_t part = index / taps.packs;
    const uint32_t pack = index % taps.packs;
    Floats sums[Taps::most + 1] = {};
    for (int64_t token = part * run; token < (part + 1) * run && token < tokens; ++token) {
      const P grad = P::load(grads, token * taps.packs + pack);
      const auto window = taps.window<P>(token, pack);
      const Floats slope = Floats::of([&](int j) {
        return taps.then_silu ? grad[j] * slope_of_gate(window.sum[j], sigmoid(window.sum[j]), {}) : grad[j];
      });
      P::of([&](int j) { return slope[j]; }).store(slopes, token * taps.packs + pack);
      BURNISH_UNROLL
      for (int tap = 0; tap < Taps::most; ++tap)
        P::each([&](int j) { sums[tap].values[j] += slope[j] * window.inputs[tap][j]; });
      P::each([&](int j) { sums[Taps::most].values[j] += slope[j]; });
    }
    BURNISH_UNROLL
    for (int row = 0; row <= Taps::most; ++row)
      sums[row].store(parts, (part * (Taps::most + 1) + row) * taps.packs + pack);
  }
};

/// A token's gradient, from those of the tokens that read it. At a fork, those are in several segments.
struct ConvolveBackward {
  Taps taps;
  const void* slopes;
  /// The places in the history, sorted by the row that they name, and where those of each token start.
  const int64_t* readers;
  const int32_t* starts;
  void* grad_x;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t index) const {
    const uint32_t token = index / taps.packs;
    const uint32_t pack = index % taps.packs;
    typename P::Floats sum = {};
    const auto add = [&](int64_t reader, int tap) {
      if (tap < taps.absent) return;
      const P slope = P::load(slopes, reader * taps.packs + pack);
      const auto weight = taps.weight<P>(tap, pack);
      P::each([&](int j) { sum.values[j] += slope[j] * weight[j]; });
    };
    add(token, Taps::most - 1);
    for (int32_t i = starts[token]; i < starts[token + 1]; ++i) {
      const auto place = static_cast<int>(readers[i]);
      add(place / (Taps::most - 1), place % (Taps::most - 1));
    }
    P::of([&](int j) { return sum[j]; }).store(grad_x, index);
  }
};

/// One pack of a head's values, for one token. The columns of a state do not depend on each other, so a thread takes
/// its own through the whole update.
struct DeltaStep {
  const void* qkv;
  const float* g;
  const float* beta;
  float* states;
  const int64_t* from;
  const int64_t* to;
  void* out;
  uint32_t sequences;
  uint32_t key_heads;
  uint32_t heads;
  int key_width;
  /// Of a value head.
  uint32_t packs;
  float epsilon;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t index) const {
    using Floats = typename P::Floats;
    const uint32_t sequence = index / packs / heads;
    const uint32_t head = index / packs % heads;
    // A graph's batch is filled up with repeats of a sequence, which must update its state only once.
    if (sequence > 0 && to[sequence] == to[sequence - 1]) return;
    const int64_t keys = int64_t{key_heads} * key_width;
    const int64_t start = sequence * (2 * keys + int64_t{heads} * packs * P::size);
    const auto* const q =
        static_cast<const typename P::Value*>(qkv) + start + int64_t{head / (heads / key_heads)} * key_width;
    const auto* const k = q + keys;
    const int64_t source = from[sequence];
    const int64_t target = to[sequence];
    const auto place = [&](int64_t row, int i) {
      return ((row * heads + head) * key_width + i) * packs + index % packs;
    };
    const auto state_row = [&](int i) { return source < 0 ? Floats{} : Floats::load(states, place(source, i)); };

    Floats read = {};
    float q_squares = epsilon;
    float k_squares = epsilon;
    for_share(Solo(), key_width, state_row, [&](int i, const Floats& row) {
      const float query = q[i], key = k[i];
      q_squares += query * query;
      k_squares += key * key;
      P::each([&](int j) { read.values[j] += key * row[j]; });
    });
    const float kept = expf(g[sequence * heads + head]);
    const float to_unit = 1 / sqrtf(k_squares);
    const float strength = beta[sequence * heads + head] * to_unit;
    const P value = P::load(qkv, (start + 2 * keys) / P::size + index % (heads * packs));
    const Floats update = Floats::of([&](int j) { return strength * (value[j] - kept * to_unit * read[j]); });

    Floats sum = {};
    for_share(Solo(), key_width, state_row, [&](int i, const Floats& row) {
      const float query = q[i], key = k[i];
      const Floats next = Floats::of([&](int j) { return kept * row[j] + key * update[j]; });
      next.store(states, place(target, i));
      P::each([&](int j) { sum.values[j] += query * next[j]; });
    });
    const float scale = 1 / sqrtf(q_squares * static_cast<float>(key_width));
    const P result = P::of([&](int j) { return sum[j] * scale; });
    for (uint32_t i = sequence; i < sequences && to[i] == target; ++i)
      result.store(out, index + int64_t{i - sequence} * heads * packs);
  }
};

}  // namespace burnish::gpu
