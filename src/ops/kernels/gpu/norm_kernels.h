#pragma once

#include <cmath>

#include "ops/kernels/gpu/element_kernels.h"
#include "ops/kernels/gpu/team.h"

namespace burnish::gpu {

/// What standardises a row.
struct Moments {
  float mean;
  float factor;
};

struct NormShape {
  int packs;
  float epsilon;
  bool centred;
  float gain_offset;

  template <class P, class Team>
  [[nodiscard]] C10_HOST_DEVICE float mean_of(const Team& team, const P* row) const {
    if (!centred) return 0;
    typename Team::Sum sum = 0;
    for_elements(team, row, packs, [&](int, float x) { sum += x; });
    return team.sum(sum) / static_cast<float>(packs * P::size);
  }

  template <class P>
  [[nodiscard]] C10_HOST_DEVICE float factor_for(float squares) const {
    return 1 / sqrtf(squares / static_cast<float>(packs * P::size) + epsilon);
  }
};

template <class P>
struct Pair {
  P first;
  P second;
};

/// A norm, alone or with one of two neighbours: the residual addition before it, or RoPE after it.
struct Normalize {
  static constexpr Rows rows = Rows::any_width;

  NormShape shape;
  void* y;
  const void* x;
  const void* gain;
  /// The rest is optional.
  const void* bias;
  /// `sum` gets x + delta, and that is what is normalised.
  const void* delta;
  void* sum;
  Angles angles;

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t row) const {
    const int64_t start = int64_t{row} * shape.packs;
    if (delta != nullptr) add<P>(team, start);
    const P* const input = static_cast<const P*>(delta != nullptr ? sum : x) + start;
    const float mean = shape.mean_of(team, input);
    typename Team::Sum squares = 0;
    for_elements(team, input, shape.packs, [&](int, float value) { squares += (value - mean) * (value - mean); });
    const float factor = shape.factor_for<P>(team.sum(squares));

    const auto normal = [&](int i) {
      const P value = input[i];
      const P gains = P::load(gain, i);
      auto result = P::Floats::of([&](int j) { return (value[j] - mean) * factor * (gains[j] + shape.gain_offset); });
      if (bias == nullptr) return result;
      const P biases = P::load(bias, i);
      return P::Floats::of([&](int j) { return result[j] + biases[j]; });
    };
    for (int i = team.member(); i < shape.packs; i += team.size()) {
      auto result = normal(i);
      if (angles.cos != nullptr) result = angles.turned(row, i, result, normal(angles.partner_of(i)));
      P::of([&](int j) { return result[j]; }).store(y, start + i);
    }
  }

  /// Each member writes the packs that it reads afterwards.
  template <class P, class Team>
  C10_HOST_DEVICE void add(const Team& team, int64_t start) const {
    for_share(
        team, shape.packs, [&](int i) { return Pair<P>{P::load(x, start + i), P::load(delta, start + i)}; },
        [&](int i, const Pair<P>& terms) {
          P::of([&](int j) { return terms.first[j] + terms.second[j]; }).store(sum, start + i);
        });
  }
};

struct NormalizeBackward {
  static constexpr Rows rows = Rows::any_width;

  NormShape shape;
  void* grad_x;
  const void* grad;
  const void* x;
  const void* gain;
  /// The rest is optional. This gets each row's moments, for GainGradient.
  Moments* moments;
  /// What reaches x past the norm, and is added to the result.
  const void* grad_residual;
  /// They turn `grad` back first.
  Angles angles;

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t row) const {
    const int64_t start = int64_t{row} * shape.packs;
    const P* const input = static_cast<const P*>(x) + start;
    const P* const grads = static_cast<const P*>(grad) + start;
    // The gradient of the standardised row.
    const auto pulled = [&](int i, const P& own) {
      const P gains = P::load(gain, i);
      if (angles.cos == nullptr) return P::Floats::of([&](int j) { return own[j] * (gains[j] + shape.gain_offset); });
      const auto turned = angles.turned(row, i, own, grads[angles.partner_of(i)]);
      return P::Floats::of([&](int j) { return turned[j] * (gains[j] + shape.gain_offset); });
    };

    const float mean = shape.mean_of(team, input);
    typename Team::Sum squares = 0;
    typename Team::Sum own_along = 0;
    typename Team::Sum own_shift = 0;
    for_share(
        team, shape.packs, [&](int i) { return Pair<P>{input[i], grads[i]}; },
        [&](int i, const Pair<P>& fetched) {
          const auto pull = pulled(i, fetched.second);
          P::each([&](int j) {
            const float centred = fetched.first[j] - mean;
            squares += centred * centred;
            own_along += pull[j] * centred;
            own_shift += pull[j];
          });
        });
    const auto width = static_cast<float>(shape.packs * P::size);
    const float factor = shape.factor_for<P>(team.sum(squares));
    const float along = team.sum(own_along) * factor * factor / width;
    const float shift = shape.centred ? team.sum(own_shift) / width : 0;

    for_share(
        team, shape.packs,
        [&](int i) {
          return grad_residual != nullptr ? P::load(grad_residual, start + i) : P::of([](int) { return 0.0F; });
        },
        [&](int i, const P& passed) {
          const P value = input[i];
          const auto pull = pulled(i, grads[i]);
          P::of([&](int j) {
            return (pull[j] - (value[j] - mean) * along - shift) * factor + passed[j];
          }).store(grad_x, start + i);
        });
    if (moments != nullptr && team.member() == 0) moments[row] = {mean, factor};
  }
};

/// One pack of a norm's gain gradient, over one run of rows. Summing those apart needs no atomics.
struct GainGradient {
  static constexpr int64_t run = 32;

  float* parts;
  const void* grad;
  const void* x;
  const Moments* moments;
  int64_t rows;
  uint32_t packs;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t part) const {
    const int64_t first = part / packs * run;
    typename P::Floats sum = {};
    for (int64_t row = first; row < first + run && row < rows; ++row) {
      const P grads = P::load(grad, row * packs + part % packs);
      const P value = P::load(x, row * packs + part % packs);
      const Moments own = moments[row];
      P::each([&](int j) { sum.values[j] += grads[j] * (value[j] - own.mean) * own.factor; });
    }
    sum.store(parts, part);
  }
};

}  // namespace burnish::gpu
