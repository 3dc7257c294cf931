#include "ops/log_probs.h"

#include <algorithm>

#include "ops/autograd.h"

namespace burnish {
namespace {

struct Scored {
  TokenScores scores;
  Tensor hidden_gradient_ND;
};

/// Given the gradient of the log-probs, it also differentiates each tile.
Scored score_in_tiles(const Pass& pass, const Linear& head, const Tensor& hidden_ND, const Tensor& grad_N,
                      int64_t tile_logits) {
  const Layout& layout = pass.layout;
  const int64_t count = hidden_ND.size(0);
  const auto column = [&](DType type) { return at::empty({count}, hidden_ND.options().dtype(type)); };
  Scored result{{column(at::kFloat), column(at::kFloat), column(at::kLong)},
                grad_N.defined() ? at::empty_like(hidden_ND) : Tensor()};
  const Tensor keys_N =
      layout.dropout_keys_T.defined() ? layout.dropout_keys_T.index_select(0, layout.scored_N) : Tensor();

  // Every tile streams the whole head, so they are of equal size, with no small one left over.
  const int64_t most_rows = std::max<int64_t>(64, tile_logits / head.outputs());
  const int64_t tiles = (count + most_rows - 1) / most_rows;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const auto part = [&](const Tensor& x) {
      return x.defined() ? x.slice(0, count * tile / tiles, count * (tile + 1) / tiles) : x;
    };
    const Projection projection(pass.kernels, head, part(hidden_ND), part(keys_N));
    const Tensor logits_NV = projection.forward();
    const TokenScores scores = pass.kernels.score(logits_NV, part(layout.targets_N), part(grad_N));
    part(result.scores.log_probs_N).copy_(scores.log_probs_N);
    part(result.scores.entropy_N).copy_(scores.entropy_N);
    part(result.scores.top_tokens_N).copy_(scores.top_tokens_N);
    if (grad_N.defined()) part(result.hidden_gradient_ND).copy_(projection.backward(logits_NV, true));
  }
  return result;
}

}  // namespace

TokenScores score_targets(const Pass& pass, const Linear& head, const Tensor& hidden_ND, int64_t tile_logits) {
  const Tensor hidden = hidden_ND.detach();
  auto [scores, early_gradient_ND] = score_in_tiles(pass, head, hidden, pass.known_gradient_N, tile_logits);
  scores.log_probs_N =
      record(scores.log_probs_N, {hidden_ND}, head.trained(),
             [&pass, head, hidden, early_gradient_ND, tile_logits](const Tensor& grad_N) {
               if (early_gradient_ND.defined()) return std::vector{early_gradient_ND};
               return std::vector{score_in_tiles(pass, head, hidden, grad_N, tile_logits).hidden_gradient_ND};
             });
  return scores;
}

}  // namespace burnish
