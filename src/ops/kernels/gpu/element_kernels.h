#pragma once

#include <cmath>

#include "ops/kernels/dropout_hash.h"
#include "ops/kernels/gpu/pack.h"
#include "ops/kernels/settings.h"

// Kernels that are called once for each pack of their result, by any thread. They compile for the GPU and for the host
// alike. Their indices have 32 bits, since a GPU divides wider ones in software.

namespace burnish::gpu {

/// RoPE's angles for a tensor of tokens by heads by channels.
struct Angles {
  const float* cos = nullptr;
  const float* sin = nullptr;
  uint32_t heads = 1;
  /// The packs of a head, and half of those that turn. These come first.
  uint32_t packs = 0;
  uint32_t half = 0;
  /// -1 turns back, as the backward pass does.
  float direction = 1;

  /// The pack of a head whose channels pair with those of pack `i`.
  [[nodiscard]] C10_HOST_DEVICE uint32_t partner_of(uint32_t i) const {
    return i < half ? i + half : i < 2 * half ? i - half : i;
  }

  /// Pack `i` of a head after its turn. `head` counts those of all tokens.
  template <class P>
  C10_HOST_DEVICE typename P::Floats turned(uint32_t head, uint32_t i, const P& own, const P& partner) const {
    using Floats = typename P::Floats;
    if (i >= 2 * half) return Floats::of([&](int j) { return own[j]; });
    const uint32_t angle = head / heads * half + (i < half ? i : i - half);
    const Floats cosines = Floats::load(cos, angle);
    const Floats sines = Floats::load(sin, angle);
    const float sign = i < half ? -direction : direction;
    return Floats::of([&](int j) { return own[j] * cosines[j] + sign * partner[j] * sines[j]; });
  }
};

struct Rotate {
  void* y;
  const void* x;
  Angles angles;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t index) const {
    const uint32_t head = index / angles.packs;
    const uint32_t i = index % angles.packs;
    const auto turned = angles.turned(head, i, P::load(x, index), P::load(x, index - i + angles.partner_of(i)));
    P::of([&](int j) { return turned[j]; }).store(y, index);
  }
};

C10_HOST_DEVICE inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

C10_HOST_DEVICE inline float opening(float x, GateCurve curve) {
  return sigmoid(x * (curve.linear + curve.cubic * x * x));
}

/// The derivative of x * opening(x).
C10_HOST_DEVICE inline float slope_of_gate(float x, float open, GateCurve curve) {
  return open * (1 + x * (curve.linear + 3 * curve.cubic * x * x) * (1 - open));
}

struct Glu {
  void* y;
  const void* gates;
  const void* ups;
  GateCurve curve;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t i) const {
    const P gate = P::load(gates, i);
    const P up = P::load(ups, i);
    P::of([&](int j) { return gate[j] * opening(gate[j], curve) * up[j]; }).store(y, i);
  }
};

struct GluBackward {
  void* grad_gates;
  void* grad_ups;
  const void* grads;
  const void* gates;
  const void* ups;
  GateCurve curve;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t i) const {
    const P grad = P::load(grads, i);
    const P gate = P::load(gates, i);
    const P up = P::load(ups, i);
    const auto open = P::Floats::of([&](int j) { return opening(gate[j], curve); });
    P::of([&](int j) { return grad[j] * up[j] * slope_of_gate(gate[j], open[j], curve); }).store(grad_gates, i);
    P::of([&](int j) { return grad[j] * gate[j] * open[j]; }).store(grad_ups, i);
  }
};

/// Dropout of a matrix with a key for each row.
struct DropMask {
  /// Null where nothing is dropped.
  const int64_t* keys = nullptr;
  uint32_t site = 0;
  uint32_t threshold = 0;
  float factor = 1;

  /// For that pack of that row.
  template <class P>
  C10_HOST_DEVICE P applied(const P& given, uint32_t row, uint32_t pack) const {
    if (keys == nullptr) return given;
    const uint32_t key = dropout_hash::row_key(static_cast<uint32_t>(keys[row]), site);
    const auto is_kept = [&](int j) {
      return dropout_hash::mix(key ^ (pack * P::size + j) * dropout_hash::stride) >= threshold;
    };
    return P::of([&](int j) { return given[j] * (is_kept(j) ? factor : 0); });
  }
};

struct Drop {
  void* y;
  const void* x;
  /// Of a row.
  uint32_t packs;
  DropMask mask;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t i) const {
    mask.applied(P::load(x, i), i / packs, i % packs).store(y, i);
  }
};

}  // namespace burnish::gpu
