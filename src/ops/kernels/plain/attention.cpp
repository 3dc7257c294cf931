#include "ops/kernels/plain/attention.h"

#include <algorithm>
#include <limits>

#include "ops/kernels/plain/dropout.h"

namespace burnish::plain {
namespace {

constexpr int64_t tile_rows = 128;

/// Some of a span's queries against all its keys, in fp32, with heads first and a copy of the keys for each head.
struct Tile {
  Run queries;
  Tensor key_rows_L;
  Tensor q_HTK;
  Tensor k_HLK;
  Tensor v_HLK;
  /// Minus infinity where a key is not seen.
  Tensor scores_HTL;
  /// The dropout factors, or a scalar 1.
  Tensor kept_HTL;

  [[nodiscard]] Tensor rows_of(const Tensor& x_TH) const {
    return x_TH.narrow(0, queries.row, queries.length).transpose(0, 1);
  }
};

template <class Visit>
void for_each_tile(const AttentionInputs& inputs, const Visit& visit) {
  const auto& [scale, visibility, dropout, soft_cap] = inputs.settings;
  const auto count_from = [&](int64_t first, int64_t count) {
    return at::arange(first, first + count, inputs.q_THK.options().dtype(at::kLong));
  };
  const int64_t heads = inputs.q_THK.size(1);

  for (const AttentionSpan& span : inputs.spans) {
    std::vector<Tensor> rows;
    std::vector<Tensor> positions;
    for (const Run& run : span.keys) {
      rows.push_back(count_from(run.row, run.length));
      positions.push_back(count_from(run.position, run.length));
    }
    Tile tile{.key_rows_L = at::cat(rows)};
    const auto for_each_head = [&](const Tensor& x_LGK) {
      const Tensor x_GLK = x_LGK.index_select(0, tile.key_rows_L).to(at::kFloat).transpose(0, 1);
      return x_GLK.repeat_interleave(heads / x_GLK.size(0), 0);
    };
    tile.k_HLK = for_each_head(inputs.k_LGK);
    tile.v_HLK = for_each_head(inputs.v_LGK);
    const Tensor positions_L = at::cat(positions);

    for (int64_t done = 0; done < span.queries.length; done += tile_rows) {
      const Run queries{span.queries.row + done, std::min(tile_rows, span.queries.length - done),
                        span.queries.position + done};
      tile.queries = queries;
      tile.q_HTK = tile.rows_of(inputs.q_THK).to(at::kFloat);
      tile.scores_HTL = at::bmm(tile.q_HTK, tile.k_HLK.mT()) * scale;
      if (soft_cap != 0) tile.scores_HTL.div_(soft_cap).tanh_().mul_(soft_cap);
      if (visibility.causal) {
        const Tensor distance_TL = count_from(queries.position, queries.length).unsqueeze(1) - positions_L;
        tile.scores_HTL.masked_fill_(distance_TL.lt(0) | distance_TL.ge(visibility.window),
                                     -std::numeric_limits<float>::infinity());
      }
      tile.kept_HTL = inputs.dropout_keys_T.defined()
                          ? dropout_factors(inputs.dropout_keys_T.narrow(0, queries.row, queries.length).unsqueeze(1),
                                            count_from(0, heads).view({heads, 1, 1}), positions_L, dropout)
                          : at::ones({}, tile.q_HTK.options());
      visit(tile);
    }
  }
}

}  // namespace

Attended attend(const AttentionInputs& inputs) {
  const Tensor& q_THK = inputs.q_THK;
  Attended result{at::empty_like(q_THK), at::empty({q_THK.size(0), q_THK.size(1)}, q_THK.options().dtype(at::kFloat))};
  for_each_tile(inputs, [&](const Tile& tile) {
    tile.rows_of(result.out_THK).copy_(at::bmm(tile.scores_HTL.softmax(-1) * tile.kept_HTL, tile.v_HLK));
    tile.rows_of(result.log_sums).copy_(tile.scores_HTL.logsumexp(-1));
  });
  return result;
}

AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs, const Attended& attended) {
  const Tensor dq_THK = at::empty_like(inputs.q_THK);
  const Tensor dk_LGK = at::zeros_like(inputs.k_LGK, at::kFloat);
  const Tensor dv_LGK = at::zeros_like(inputs.v_LGK, at::kFloat);
  for_each_tile(inputs, [&](const Tile& tile) {
    const auto add_over_heads = [&](const Tensor& sum_LGK, const Tensor& x_HLK) {
      sum_LGK.index_add_(0, tile.key_rows_L, x_HLK.unflatten(0, {sum_LGK.size(1), -1}).sum(1).transpose(0, 1));
    };
    const Tensor grad_HTK = tile.rows_of(grad_THK).to(at::kFloat);
    const Tensor p_HTL = (tile.scores_HTL - tile.rows_of(attended.log_sums).unsqueeze(-1)).exp_();
    const Tensor dp_HTL = at::bmm(grad_HTK, tile.v_HLK.mT()).mul_(tile.kept_HTL);
    const Tensor means_HT1 =
        (inputs.is_partial ? grad_HTK * tile.rows_of(attended.out_THK) : p_HTL * dp_HTL).sum(-1, true);
    // In place, since tiles are the largest tensors here.
    const Tensor ds_HTL = dp_HTL.sub_(means_HT1).mul_(p_HTL).mul_(inputs.settings.scale);
    // The slope of the cap. That of a key which is not seen comes out as 0.
    if (const double cap = inputs.settings.soft_cap; cap != 0)
      ds_HTL.mul_(tile.scores_HTL.div_(cap).square_().neg_().add_(1).clamp_min_(0));
    tile.rows_of(dq_THK).copy_(at::bmm(ds_HTL, tile.k_HLK));
    add_over_heads(dk_LGK, at::bmm(ds_HTL.mT(), tile.q_HTK));
    add_over_heads(dv_LGK, at::bmm((p_HTL * tile.kept_HTL).mT(), grad_HTK));
  });
  return {dq_THK, dk_LGK.to(dq_THK.dtype()), dv_LGK.to(dq_THK.dtype())};
}

}  // namespace burnish::plain
