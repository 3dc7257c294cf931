#pragma once

#include <cfloat>
#include <cmath>

#include "ops/kernels/dropout_hash.h"
#include "ops/kernels/gpu/team.h"
#include "ops/spans.h"

// Kernels on tiles of attention scores. Each does the cap, the mask, the softmax and dropout in place.

namespace burnish::gpu {

/// Some queries of one sequence by the keys that any of them sees. Its rows go by key-value head, then by query, and
/// then by head.
struct ScoreTile {
  /// Where it starts in the scores, in elements; and its first among the rows of all tiles.
  int64_t start = 0;
  int32_t first_row = 0;
  int32_t first_query = 0;
  int32_t queries = 0;
  int32_t query_position = 0;
  int32_t first_key = 0;
  int32_t keys = 0;
  int32_t key_position = 0;

  /// Of a row, in elements.
  [[nodiscard]] C10_HOST_DEVICE int32_t pitch() const { return (keys + full_pack - 1) / full_pack * full_pack; }
};

struct ScoreRows {
  /// One query and head, by the keys of its tile.
  struct Row {
    int64_t start;
    int32_t pitch;
    /// The columns that it sees.
    int32_t begin;
    int32_t end;
    int32_t key_position;
    uint32_t dropout_key;
    /// In a tensor of tokens by heads.
    int64_t place;

    [[nodiscard]] C10_HOST_DEVICE bool sees(int column) const { return column >= begin && column < end; }
  };

  const ScoreTile* tiles;
  int32_t count;
  int32_t heads;
  /// The heads that share their keys.
  int32_t group;
  Visibility visibility;
  float cap;
  /// Null without dropout.
  const int64_t* dropout_keys;
  uint32_t site;
  uint32_t threshold;
  float factor;

  [[nodiscard]] C10_HOST_DEVICE Row at(int32_t index) const {
    int32_t low = 0;
    for (int32_t high = count; high - low > 1;) {
      const int32_t middle = (low + high) / 2;
      if (tiles[middle].first_row <= index) {
        low = middle;
      } else {
        high = middle;
      }
    }
    const ScoreTile tile = tiles[low];
    const int32_t row = index - tile.first_row;
    const int32_t query = row / group % tile.queries;
    const int32_t head = row / (group * tile.queries) * group + row % group;
    const int32_t own = tile.query_position + query - tile.key_position;
    const int32_t token = tile.first_query + query;
    return {tile.start + int64_t{row} * tile.pitch(),
            tile.pitch(),
            visibility.causal && own >= visibility.window ? static_cast<int32_t>(own - visibility.window + 1) : 0,
            visibility.causal && own < tile.keys ? own + 1 : tile.keys,
            tile.key_position,
            dropout_keys == nullptr ? 0 : dropout_hash::row_key(dropout_keys[token], site, head),
            int64_t{token} * heads + head};
  }

  [[nodiscard]] C10_HOST_DEVICE float capped(float score) const { return cap == 0 ? score : cap * tanhf(score / cap); }

  [[nodiscard]] C10_HOST_DEVICE float kept(const Row& row, int column) const {
    if (dropout_keys == nullptr) return 1;
    const auto position = static_cast<uint32_t>(row.key_position + column);
    return dropout_hash::mix(row.dropout_key ^ position * dropout_hash::stride) >= threshold ? factor : 0;
  }
};

/// Turns scaled scores into the weights of the values.
struct Softmax {
  static constexpr Rows rows = Rows::any_width;

  ScoreRows all;
  void* scores;
  float* log_sums;

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t index) const {
    const ScoreRows::Row row = all.at(static_cast<int32_t>(index));
    P* const packs = static_cast<P*>(scores) + row.start / P::size;
    float own_most = -FLT_MAX;
    typename Team::Sum own_sum = 0;
    for_elements(team, packs, row.pitch / P::size, [&](int column, float score) {
      if (!row.sees(column)) return;
      const float capped = all.capped(score);
      if (capped > own_most) {
        own_sum *= expf(own_most - capped);
        own_most = capped;
      }
      own_sum += expf(capped - own_most);
    });
    const float most = team.max(own_most);
    const float log_sum = most + logf(team.sum(own_sum * expf(own_most - most)));
    if (team.member() == 0) log_sums[row.place] = log_sum;
    for_share(
        team, row.pitch / P::size, [&](int i) { return packs[i]; },
        [&](int i, const P& pack) {
          packs[i] = P::of([&](int j) {
            const int column = i * P::size + j;
            return row.sees(column) ? expf(all.capped(pack[j]) - log_sum) * all.kept(row, column) : 0.0F;
          });
        });
  }
};

/// Does that again, and turns the gradients of the weights into those of the scaled scores.
struct SoftmaxBackward {
  static constexpr Rows rows = Rows::any_width;

  ScoreRows all;
  void* scores;
  void* grads;
  const float* log_sums;
  /// Of each query's weights' gradients, where it also sees other keys than these. Otherwise null.
  const float* means = nullptr;

  template <class P>
  struct Both {
    P scores;
    P grads;
  };

  template <class P, class Team>
  C10_HOST_DEVICE void operator()(P /*type*/, const Team& team, uint32_t index) const {
    const ScoreRows::Row row = all.at(static_cast<int32_t>(index));
    P* const score_packs = static_cast<P*>(scores) + row.start / P::size;
    P* const grad_packs = static_cast<P*>(grads) + row.start / P::size;
    const auto fetch = [&](int i) { return Both<P>{score_packs[i], grad_packs[i]}; };
    const float log_sum = log_sums[row.place];
    typename Team::Sum own_mean = 0;
    for_share(team, row.pitch / P::size, fetch, [&](int i, const Both<P>& both) {
      P::each([&](int j) {
        const int column = i * P::size + j;
        if (row.sees(column))
          own_mean += expf(all.capped(both.scores[j]) - log_sum) * all.kept(row, column) * both.grads[j];
      });
    });
    const float mean = means != nullptr ? means[row.place] : team.sum(own_mean);
    for_share(team, row.pitch / P::size, fetch, [&](int i, const Both<P>& both) {
      Both<P> result;
      P::each([&](int j) {
        const int column = i * P::size + j;
        const float capped = all.capped(both.scores[j]);
        const float weight = expf(capped - log_sum);
        const float kept = all.kept(row, column);
        const float slope = all.cap == 0 ? 1 : 1 - capped * capped / (all.cap * all.cap);
        result.scores.values[j] = row.sees(column) ? weight * kept : 0.0F;
        result.grads.values[j] = row.sees(column) ? weight * (both.grads[j] * kept - mean) * slope : 0.0F;
      });
      score_packs[i] = result.scores;
      grad_packs[i] = result.grads;
    });
  }
};

}  // namespace burnish::gpu
