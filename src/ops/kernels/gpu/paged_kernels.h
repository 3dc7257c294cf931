#pragma once

#include <cmath>
#include <numbers>

#include "ops/kernels/gpu/team.h"
#include "ops/spans.h"

// Attention of one query for each sequence, over keys that are read where they lie in the cache. Each page is attended
// to by itself, and the results are then merged, as in Flash-Decoding (Dao et al., 2023).

namespace burnish::gpu {

/// What the two kernels share. Scores are in bits, since a GPU's exponential has base 2.
struct PageResults {
  /// Sequences by pages by heads by channels.
  float* outs;
  /// Sequences by pages by heads; minus infinity for a page in which nothing is seen, and then its `outs` are not set.
  float* log_sums;
  uint32_t pages;
  uint32_t heads;
  /// Of a head, in elements.
  uint32_t width;
};

/// Enough for the 576 channels of latent attention.
constexpr int widest_head_depth = 3;

/// A team attends to one page with `together` heads that have the same keys, so that it reads those once.
/// For wide heads, its members hold `times` as many packs as they usually do.
template <int together, int times = 1>
struct AttendToPage {
  static constexpr Rows rows = Rows::held;
  static constexpr int depth = times;
  /// The keys that are loaded at once. Registers hold only so many packs.
  static constexpr int in_flight = depth == 1 ? loads_in_flight : 1;

  PageResults results;
  const void* q;
  const void* k;
  const void* v;
  const KeyPage* table;
  uint32_t kv_heads;
  /// How many teams the heads of one key head take.
  uint32_t turns;
  float scale_to_bits;
  /// 0 without a soft cap.
  float cap_in_bits;
  Visibility visibility;

  /// A member's part of the softmax for one head, so far.
  template <class Floats, int held>
  struct Softmax {
    Floats query[held];
    Floats out[held];
    float most;
    float sum;
  };

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t row) const {
    using Floats = typename P::Floats;
    constexpr int held = depth * Team::held;
    const uint32_t page_index = row / turns / kv_heads;
    const uint32_t kv_head = row / turns % kv_heads;
    const uint32_t group = results.heads / kv_heads;
    // Where the heads or the packs do not come out even, the spare places repeat the last one.
    const auto head_of = [&](int h) {
      return kv_head * group + least<uint32_t>(row % turns * together + h, group - 1);
    };
    const int packs = static_cast<int>(results.width) / P::size;
    const auto pack_of = [&](int i) { return least(team.member() + i * team.size(), packs - 1); };
    const auto for_held = [&](const auto& work) {
      BURNISH_UNROLL
      for (int i = 0; i < held; ++i) {
        if (Team::held > 1 && i >= packs) break;
        work(i, team.member() + i * team.size() < packs);
      }
    };

    const KeyPage page = table[page_index];
    const int first = visibility.causal ? static_cast<int>(-least<int64_t>(0, visibility.window - 1 - page.lead)) : 0;
    const int end = visibility.causal ? least(page.length, page.lead + 1) : page.length;
    Softmax<Floats, held> heads[together];
    BURNISH_UNROLL
    for (int h = 0; h < together; ++h) {
      heads[h].most = -INFINITY;
      heads[h].sum = 0;
      for_held([&](int i, bool is_own) {
        const P query =
            P::load(q, int64_t{page_index / results.pages * results.heads + head_of(h)} * packs + pack_of(i));
        heads[h].query[i] = Floats::of([&](int j) { return is_own ? query[j] * scale_to_bits : 0; });
        heads[h].out[i] = {};
      });
    }

    for (int next = first; next < end; next += in_flight) {
      P keys[in_flight][held];
      P values[in_flight][held];
      BURNISH_UNROLL
      for (int t = 0; t < in_flight; ++t) {
        const int64_t start = (int64_t{page.row + least(next + t, end - 1)} * kv_heads + kv_head) * packs;
        for_held([&](int i, bool) {
          keys[t][i] = P::load(k, start + pack_of(i));
          values[t][i] = P::load(v, start + pack_of(i));
        });
      }
      BURNISH_UNROLL
      for (int h = 0; h < together; ++h) attend(team, for_held, keys, values, end - next, heads[h]);
    }

    BURNISH_UNROLL
    for (int h = 0; h < together; ++h) {
      const int64_t place = int64_t{page_index} * results.heads + head_of(h);
      if (team.member() == 0) results.log_sums[place] = heads[h].most + log2f(heads[h].sum);
      const float inverse = 1 / heads[h].sum;
      for_held([&](int i, bool is_own) {
        if (!is_own || first >= end) return;
        Floats::of([&](int j) { return heads[h].out[i][j] * inverse; }).store(results.outs, place * packs + pack_of(i));
      });
    }
  }

  /// Takes in the first `count` of the loaded keys, or all if that is more.
  template <class Team, class ForHeld, class Packs, class Head>
  C10_HOST_DEVICE void attend(const Team& team, const ForHeld& for_held, const Packs& keys, const Packs& values,
                              int count, Head& head) const {
    using Floats = std::remove_reference_t<decltype(head.out[0])>;
    float weights[in_flight];
    float most = head.most;
    BURNISH_UNROLL
    for (int t = 0; t < in_flight; ++t) {
      float product = 0;
      for_held([&](int i, bool) { Floats::each([&](int j) { product += head.query[i][j] * keys[t][i][j]; }); });
      const float sum = team.sum(product);
      const float score = cap_in_bits == 0 ? sum : cap_in_bits * tanhf(sum / cap_in_bits);
      weights[t] = t < count ? score : -INFINITY;
      most = fmaxf(most, weights[t]);
    }
    const float fade = exp2f(head.most - most);
    head.most = most;
    head.sum *= fade;
    for_held([&](int i, bool) { Floats::each([&](int j) { head.out[i].values[j] *= fade; }); });
    BURNISH_UNROLL
    for (int t = 0; t < in_flight; ++t) {
      const float weight = exp2f(weights[t] - most);
      head.sum += weight;
      for_held([&](int i, bool) { Floats::each([&](int j) { head.out[i].values[j] += weight * values[t][i][j]; }); });
    }
  }

  template <class T>
  C10_HOST_DEVICE static T least(T a, T b) {
    return a < b ? a : b;
  }
};

/// One pack of the output, from those of all pages.
struct MergePages {
  PageResults results;
  void* out;
  /// Sequences by heads, in nats.
  float* log_sums;

  template <class P>
  C10_HOST_DEVICE void operator()(P /*type*/, uint32_t index) const {
    using Floats = typename P::Floats;
    const uint32_t packs = results.width / P::size;
    const uint32_t head = index / packs;
    const int64_t first = int64_t{head / results.heads} * results.pages * results.heads + head % results.heads;
    struct Part {
      float log_sum;
      Floats out;
    };
    float most = -INFINITY;
    float sum = 0;
    Floats total = {};
    for_share(
        Solo(), static_cast<int>(results.pages),
        [&](int page) {
          const int64_t place = first + int64_t{page} * results.heads;
          return Part{results.log_sums[place], Floats::load(results.outs, place * packs + index % packs)};
        },
        [&](int, const Part& part) {
          if (part.log_sum == -INFINITY) return;
          const float higher = fmaxf(most, part.log_sum);
          const float fade = exp2f(most - higher);
          const float weight = exp2f(part.log_sum - higher);
          most = higher;
          sum = sum * fade + weight;
          total = Floats::of([&](int j) { return total[j] * fade + part.out[j] * weight; });
        });
    P::of([&](int j) { return total[j] / sum; }).store(out, index);
    if (index % packs == 0) log_sums[head] = (most + log2f(sum)) * std::numbers::ln2_v<float>;
  }
};

}  // namespace burnish::gpu
