#pragma once

#include <bit>
#include <cfloat>
#include <cmath>

#include "core/random.h"
#include "ops/kernels/gpu/team.h"
#include "ops/kernels/settings.h"

// Kernels on rows of logits.

namespace burnish::gpu {

/// See Kernels::score. A row is too large for any cache, so all its sums are taken in one pass.
struct ScoreLogits {
  static constexpr Rows rows = Rows::wide;

  void* logits;
  int packs;
  const int64_t* targets;
  /// Optional.
  const float* grads;
  float* log_probs;
  float* entropies;
  int64_t* top_tokens;
  float* mean_logits;
  float* collisions;

  /// Of the weights exp(logit - most), where `most` rises as logits come (Milakov and Gimelshein, 2018).
  template <class Sum>
  struct Sums {
    float most = -FLT_MAX;
    Sum weights = 0;
    /// Of each weight times its logarithm.
    Sum weighted = 0;
    Sum squares = 0;

    C10_HOST_DEVICE void raise_to(float higher) {
      const float fade = expf(most - higher);
      weighted = (weighted + weights * (most - higher)) * fade;
      weights *= fade;
      squares *= fade * fade;
      most = higher;
    }

    C10_HOST_DEVICE void add(float logit) {
      const float weight = expf(logit - most);
      weights += weight;
      weighted += weight > 0 ? weight * (logit - most) : 0;
      squares += weight * weight;
    }
  };

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t index) const {
    P* const row = static_cast<P*>(logits) + int64_t{index} * packs;
    const auto target = static_cast<int>(targets[index]);
    const float wanted = row[target / P::size][target % P::size];
    const auto fetch = [&](int i) { return row[i]; };

    Sums<typename Team::Sum> own;
    typename Team::Sum total = 0;
    int own_top = 0;
    for_share(team, packs, fetch, [&](int i, const P& pack) {
      float most = own.most;
      P::each([&](int j) {
        own_top = pack[j] > most ? i * P::size + j : own_top;
        most = fmaxf(most, pack[j]);
        total += pack[j];
      });
      if (most > own.most) own.raise_to(most);
      P::each([&](int j) { own.add(pack[j]); });
    });
    const int top = first_of_greatest(team, own.most, own_top);
    own.raise_to(team.max(own.most));
    const float sum = team.sum(own.weights);
    const float weighted = team.sum(own.weighted);
    const float squares = team.sum(own.squares);
    const float mean = team.sum(total) / static_cast<float>(packs * P::size);
    if (team.member() == 0) {
      log_probs[index] = wanted - own.most - logf(sum);
      entropies[index] = logf(sum) - weighted / sum;
      top_tokens[index] = top;
      mean_logits[index] = mean;
      collisions[index] = logf(squares) - 2 * logf(sum);
    }
    if (grads == nullptr) return;
    const float grad = grads[index];
    const float inverse = 1 / sum;
    for_share(team, packs, fetch, [&](int i, const P& pack) {
      row[i] = P::of([&](int j) {
        return grad * ((i * P::size + j == target ? 1.0F : 0.0F) - expf(pack[j] - own.most) * inverse);
      });
    });
  }
};

/// See Kernels::draw. Nothing is sorted: the cuts of top_k and top_p are found by bisection.
struct DrawToken {
  static constexpr Rows rows = Rows::wide;

  Choice* choices;
  const void* logits;
  /// Starts as the logits to draw from, and becomes their weights, of which the greatest is 1.
  float* drawn;
  int packs;
  const RandomKey* keys;
  float sharpness;
  bool is_greedy;
  /// 0 for all.
  float top_k;
  float top_p;
  float min_p;

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t index) const {
    using Floats = typename P::Floats;
    const P* const row = static_cast<const P*>(logits) + int64_t{index} * packs;
    Floats* const weights = reinterpret_cast<Floats*>(drawn) + int64_t{index} * packs;
    const float most = greatest_of(team, row);
    const float sum = sum_over(team, row, [&](float logit) { return expf((logit - most) * sharpness); });

    const float most_drawn = greatest_of(team, weights);
    for_share(
        team, packs, [&](int i) { return weights[i]; },
        [&](int i, const Floats& pack) {
          weights[i] = Floats::of([&](int j) {
            return is_greedy ? (pack[j] == most_drawn ? 1.0F : 0.0F) : expf((pack[j] - most_drawn) * sharpness);
          });
        });
    const int token = race(team, weights, is_greedy ? 1 : least_kept(team, weights), keys[index]);
    if (team.member() == 0)
      choices[index] = {token, (row[token / P::size][token % P::size] - most) * sharpness - logf(sum)};
  }

  template <class P, class Team>
  C10_HOST_DEVICE float greatest_of(const Team& team, const P* row) const {
    float most = -INFINITY;
    for_elements(team, row, packs, [&](int, float x) { most = fmaxf(most, x); });
    return team.max(most);
  }

  template <class P, class Team, class Term>
  C10_HOST_DEVICE float sum_over(const Team& team, const P* row, const Term& term) const {
    typename Team::Sum sum = 0;
    for_elements(team, row, packs, [&](int, float x) { sum += term(x); });
    return team.sum(sum);
  }

  /// The greatest weight such that the terms of all weights from it on add up to `wanted`.
  template <class Floats, class Team, class Term>
  C10_HOST_DEVICE float cut(const Team& team, const Floats* weights, float wanted, const Term& term) const {
    // Positive floats are ordered as their bits are, and no weight has a higher bit than this one.
    uint32_t found = 0;
    for (uint32_t bit = 1U << 29; bit > 0; bit /= 2) {
      const auto least = std::bit_cast<float>(found | bit);
      if (sum_over(team, weights, [&](float x) { return x >= least ? term(x) : 0; }) >= wanted) found |= bit;
    }
    return std::bit_cast<float>(found);
  }

  template <class Floats, class Team>
  C10_HOST_DEVICE float least_kept(const Team& team, const Floats* weights) const {
    const float kth = top_k > 0 ? cut(team, weights, top_k, [](float) { return 1.0F; }) : 0;
    if (top_p == 1) return fmaxf(min_p, kth);
    // Just top_k weights count, however many are equal to the last of them.
    const float total = sum_over(team, weights, [&](float x) { return x > kth ? x - kth : 0; }) + top_k * kth;
    return fmaxf(fmaxf(min_p, kth), cut(team, weights, top_p * total, [](float x) { return x; }));
  }

  template <class Floats, class Team>
  C10_HOST_DEVICE int race(const Team& team, const Floats* weights, float least, RandomKey key) const {
    int winner = 0;
    float best = 0;
    for_elements(team, weights, packs, [&](int token, float weight) {
      if (weight < least) return;
      // Most GPUs are slow in fp64. Rounding its number to fp32 matters only at a near-tie.
      const float uniform = static_cast<float>(key.bits(token) >> 11) * 0x1p-53F;
      if (weight <= best * uniform) return;
      const float speed = is_greedy ? weight : weight / -log1pf(-uniform);
      winner = speed > best ? token : winner;
      best = fmaxf(best, speed);
    });
    return first_of_greatest(team, best, winner);
  }
};

}  // namespace burnish::gpu
