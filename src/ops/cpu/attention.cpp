// Attention in tiles with a running softmax (Dao et al., 2022). Tiles that no query sees are never computed.

#include "ops/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "ops/cpu/support.h"

namespace burnish::cpu {
namespace {

constexpr int64_t tile_queries = 72;
constexpr int64_t tile_keys = 256;

struct alignas(64) TileBuffer {
  std::array<float, tile_queries * tile_keys> values;

  float* row(int64_t query) { return values.data() + query * tile_keys; }
  [[nodiscard]] simd::Matrix matrix() const { return {values.data(), tile_keys}; }
  simd::Target target(const Run& queries, const Run& keys) { return {row(0), tile_keys, queries.length, keys.length}; }
};

/// One head of a tensor of shape (rows, heads, width).
class HeadView {
 public:
  HeadView(const Tensor& x, int64_t head)
      : width_(x.size(2)), stride_(x.size(1) * width_), data_(floats(x) + head * width_) {}

  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] int64_t stride() const { return stride_; }
  [[nodiscard]] float* row(int64_t index) const { return data_ + index * stride_; }
  [[nodiscard]] simd::Matrix matrix(const Run& run) const { return {row(run.row), stride_}; }
  [[nodiscard]] simd::Target sum(const Run& run) const { return {row(run.row), stride_, run.length, width_, true}; }

  void clear(const Run& run) const {
    for (int64_t i = 0; i < run.length; ++i) std::fill_n(row(run.row + i), width_, 0.0F);
  }

 private:
  int64_t width_;
  int64_t stride_;
  float* data_;
};

Run part_of(const Run& run, int64_t offset, int64_t length) {
  return {run.row + offset, std::min(length, run.length - offset), run.position + offset};
}

/// The work of one query head.
class HeadAttention {
 public:
  HeadAttention(const AttentionInputs& inputs, const Attended& attended, int64_t head)
      : settings_(inputs.settings),
        scale_(static_cast<float>(settings_.scale)),
        head_(head),
        q_(inputs.q_THK, head),
        k_(inputs.k_LGK, head * inputs.k_LGK.size(1) / inputs.q_THK.size(1)),
        v_(inputs.v_LGK, head * inputs.v_LGK.size(1) / inputs.q_THK.size(1)),
        out_(attended.out_THK, head),
        heads_(inputs.q_THK.size(1)),
        log_sums_(floats(attended.log_sum_TH)),
        dropout_keys_(inputs.dropout_keys_T.defined() ? inputs.dropout_keys_T.const_data_ptr<int64_t>() : nullptr) {}

  void forward(const Run& queries, std::span<const Run> all_keys) const {
    if (queries.length == 1 && dropout_keys_ == nullptr) return forward_one(queries, all_keys);
    TileBuffer weights;
    std::array<float, tile_queries> maxima{};
    std::array<float, tile_queries> sums{};
    maxima.fill(-std::numeric_limits<float>::infinity());
    out_.clear(queries);

    for_each_key_tile(queries, all_keys, [&](const Run& keys) {
      multiply(weights.target(queries, keys), q_.matrix(queries), k_.matrix(keys).transposed(), q_.width());
      for (int64_t i = 0; i < queries.length; ++i) {
        const std::span<float> seen = zero_unseen(weights.row(i), queries.position + i, keys);
        if (seen.empty()) continue;
        const float most = std::max(rows_.maximum(seen.data(), std::ssize(seen)) * scale_, maxima[i]);
        if (sums[i] > 0 && most > maxima[i]) {
          const float shrink = std::exp(maxima[i] - most);
          sums[i] *= shrink;
          rows_.scale(out_.row(queries.row + i), out_.width(), shrink);
        }
        maxima[i] = most;
        sums[i] += rows_.exponentiate(seen.data(), std::ssize(seen), scale_, most);
        drop(weights.row(i), queries.row + i, keys);
      }
      multiply(out_.sum(queries), weights.matrix(), v_.matrix(keys), keys.length);
    });

    for (int64_t i = 0; i < queries.length; ++i) {
      rows_.scale(out_.row(queries.row + i), out_.width(), 1 / sums[i]);
      log_sum(queries.row + i) = maxima[i] + std::log(sums[i]);
    }
  }

  void backward(const Run& queries, std::span<const Run> all_keys, const HeadView& grad, const HeadView& dq,
                const HeadView& dk, const HeadView& dv) const {
    TileBuffer weights;
    TileBuffer slopes;
    std::array<float, tile_queries> means{};
    for (int64_t i = 0; i < queries.length; ++i) {
      means[i] = rows_.dot(grad.row(queries.row + i), out_.row(queries.row + i), out_.width());
    }
    dq.clear(queries);

    for_each_key_tile(queries, all_keys, [&](const Run& keys) {
      multiply(weights.target(queries, keys), q_.matrix(queries), k_.matrix(keys).transposed(), q_.width());
      multiply(slopes.target(queries, keys), grad.matrix(queries), v_.matrix(keys).transposed(), v_.width());
      for (int64_t i = 0; i < queries.length; ++i) {
        const std::span<float> seen = zero_unseen(weights.row(i), queries.position + i, keys);
        rows_.exponentiate(seen.data(), std::ssize(seen), scale_, log_sum(queries.row + i));
        drop(slopes.row(i), queries.row + i, keys);
        rows_.softmax_backward(slopes.row(i), weights.row(i), keys.length, means[i], scale_);
        drop(weights.row(i), queries.row + i, keys);
      }
      multiply(dq.sum(queries), slopes.matrix(), k_.matrix(keys), keys.length);
      multiply(dk.sum(keys), slopes.matrix().transposed(), q_.matrix(queries), queries.length);
      multiply(dv.sum(keys), weights.matrix().transposed(), grad.matrix(queries), queries.length);
    });
  }

 private:
  /// A lone query, as in decoding, would not repay packing its keys for a product.
  void forward_one(const Run& query, std::span<const Run> all_keys) const {
    thread_local std::vector<float> weights;
    weights.resize(all_keys.back().position + all_keys.back().length);
    int64_t seen = 0;
    for_each_key_tile(query, all_keys, [&](const Run& keys) {
      rows_.dots(&weights[seen], q_.row(query.row), k_.row(keys.row), k_.stride(), keys.length, k_.width());
      seen += keys.length;
    });
    const float most = rows_.maximum(weights.data(), seen) * scale_;
    const float sum = rows_.exponentiate(weights.data(), seen, scale_, most);
    out_.clear(query);
    seen = 0;
    for_each_key_tile(query, all_keys, [&](const Run& keys) {
      rows_.add_rows(out_.row(query.row), &weights[seen], v_.row(keys.row), v_.stride(), keys.length, v_.width());
      seen += keys.length;
    });
    rows_.scale(out_.row(query.row), out_.width(), 1 / sum);
    log_sum(query.row) = most + std::log(sum);
  }

  /// Visits the keys that any of the queries sees.
  template <class Visit>
  void for_each_key_tile(const Run& queries, std::span<const Run> all_keys, const Visit& visit) const {
    const int64_t first = settings_.visibility.first(queries.position);
    const int64_t last = settings_.visibility.last(queries.position + queries.length - 1);
    for (const Run& run : all_keys) {
      const int64_t end = std::min(run.length, last + 1 - run.position);
      for (int64_t offset = std::max<int64_t>(0, first - run.position); offset < end; offset += tile_keys) {
        visit(part_of(run, offset, std::min(tile_keys, end - offset)));
      }
    }
  }

  /// Returns the rest of the row.
  std::span<float> zero_unseen(float* row, int64_t query, const Run& keys) const {
    const int64_t begin = std::clamp<int64_t>(settings_.visibility.first(query) - keys.position, 0, keys.length);
    const int64_t end = std::clamp<int64_t>(settings_.visibility.last(query) + 1 - keys.position, begin, keys.length);
    std::fill(row, row + begin, 0.0F);
    std::fill(row + end, row + keys.length, 0.0F);
    return {row + begin, row + end};
  }

  void drop(float* row, int64_t token, const Run& keys) const {
    if (dropout_keys_ == nullptr) return;
    rows_.drop(row, row, keys.length, row_dropout(settings_.dropout, dropout_keys_[token], head_, keys.position));
  }

  void multiply(const simd::Target& out, const simd::Matrix& a, const simd::Matrix& b, int64_t depth) const {
    const simd::Term term{a, b, depth};
    matmul_.multiply(out, {&term, 1});
  }

  [[nodiscard]] float& log_sum(int64_t token) const { return log_sums_[token * heads_ + head_]; }

  const simd::Matmul& matmul_ = simd::matmul();
  const simd::Rows& rows_ = simd::rows();
  const AttentionSettings& settings_;
  float scale_;
  int64_t head_;
  HeadView q_;
  HeadView k_;
  HeadView v_;
  HeadView out_;
  int64_t heads_;
  float* log_sums_;
  const int64_t* dropout_keys_;
};

struct QueryTile {
  Run queries;
  std::span<const Run> keys;
};

void append_tiles(std::vector<QueryTile>& tiles, const AttentionSpan& span) {
  for (int64_t offset = 0; offset < span.queries.length; offset += tile_queries) {
    tiles.push_back({part_of(span.queries, offset, tile_queries), span.keys});
  }
}

}  // namespace

Attended attend(const AttentionInputs& inputs) {
  const int64_t heads = inputs.q_THK.size(1);
  Attended result{at::empty_like(inputs.q_THK), at::empty({inputs.q_THK.size(0), heads}, at::kFloat)};
  std::vector<QueryTile> tiles;
  for (const AttentionSpan& span : inputs.spans) append_tiles(tiles, span);

  // Decoding waits for memory, so there the heads that share their keys go to one thread.
  const bool decodes = std::ssize(tiles) == inputs.q_THK.size(0);
  const int64_t parts = decodes ? inputs.k_LGK.size(1) : heads;
  run_tasks(std::ssize(tiles) * parts, [&](int64_t task) {
    const QueryTile& tile = tiles[task / parts];
    for (int64_t head = task % parts * (heads / parts); head < (task % parts + 1) * (heads / parts); ++head) {
      HeadAttention(inputs, result, head).forward(tile.queries, tile.keys);
    }
  });
  return result;
}

AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs, const Attended& attended) {
  // Spans that share keys add to the same rows, so they form one task. Each head has gradients of its own for its
  // keys, which are summed afterwards: that needs no lock, and fixes the order of the sum.
  std::map<int64_t, std::vector<QueryTile>> by_first_key;
  for (const AttentionSpan& span : inputs.spans) append_tiles(by_first_key[span.keys.front().row], span);
  std::vector<std::vector<QueryTile>> families;
  families.reserve(by_first_key.size());
  for (auto& [row, tiles] : by_first_key) families.push_back(std::move(tiles));
  std::ranges::stable_sort(families, std::greater(), &std::vector<QueryTile>::size);

  const int64_t heads = inputs.q_THK.size(1);
  const Tensor dq_THK = at::empty_like(inputs.q_THK);
  const Tensor dk_LHK = at::zeros({inputs.k_LGK.size(0), heads, inputs.k_LGK.size(2)}, at::kFloat);
  const Tensor dv_LHK = at::zeros_like(dk_LHK);
  run_tasks(std::ssize(families) * heads, [&](int64_t task) {
    const int64_t head = task % heads;
    const HeadAttention attention(inputs, attended, head);
    for (const QueryTile& tile : families[task / heads]) {
      attention.backward(tile.queries, tile.keys, {grad_THK, head}, {dq_THK, head}, {dk_LHK, head}, {dv_LHK, head});
    }
  });

  const int64_t groups = inputs.k_LGK.size(1);
  const auto per_group = [&](const Tensor& x_LHK) {
    return groups == heads ? x_LHK : x_LHK.unflatten(1, {groups, heads / groups}).sum(2);
  };
  return {dq_THK, per_group(dk_LHK), per_group(dv_LHK)};
}

}  // namespace burnish::cpu
