#include "ops/experts/routing.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

#include "ops/parallel/shared_rows.h"

namespace burnish {

namespace {

Tensor choices_within_groups(const Tensor& scores_TE, const RouterConfig& router) {
  if (router.chosen_groups == router.groups) return std::get<1>(scores_TE.topk(router.choices, 1));
  const Tensor by_group = scores_TE.unflatten(1, {router.groups, -1});
  const Tensor merits = std::get<0>(by_group.topk(2, 2)).sum(2);
  const Tensor left_out =
      at::ones_like(merits, at::kBool).scatter_(1, std::get<1>(merits.topk(router.chosen_groups, 1)), 0);
  return std::get<1>(by_group.masked_fill(left_out.unsqueeze(2), -INFINITY).flatten(1).topk(router.choices, 1));
}

/// Over the tokens of each segment.
std::vector<Tensor> sums_by_segment(const Layout& layout, const Tensor& statistics_T2E, Communicator* context) {
  const std::vector<ContextShard::Piece> pieces = layout.own_pieces();
  std::vector<int64_t> lengths(pieces.size());
  std::ranges::transform(pieces, lengths.begin(), [](const auto& piece) { return piece.run.length; });
  std::vector<Tensor> sums(layout.all_segments().size());
  for (size_t i = 0; const Tensor& part : statistics_T2E.split_with_sizes(lengths)) {
    Tensor& sum = sums[pieces[i++].segment];
    sum = sum.defined() ? sum + part.sum(0) : part.sum(0);
  }
  if (!layout.shard) return sums;
  std::ranges::replace_if(sums, std::not_fn(&Tensor::defined), at::zeros_like(statistics_T2E[0]));
  return sum_over(*context, at::stack(sums)).unbind();
}

}  // namespace

Routing::Routing(const Tensor& logits_TE, const RouterConfig& router, const Tensor& bias_E) {
  if (router.is_sigmoid) {
    const Tensor scores_TE = logits_TE.sigmoid().to(at::kFloat);
    // All scores may round to zero.
    constexpr double least = 1e-20;
    probabilities_TE = scores_TE / (scores_TE.sum(1, true) + least);
    chosen_TC = choices_within_groups(scores_TE.detach() + bias_E, router);
    shares_TC = scores_TE.gather(1, chosen_TC);
    if (router.renormalised) shares_TC = shares_TC / (shares_TC.sum(1, true) + least);
  } else {
    probabilities_TE = logits_TE.softmax(1, at::kFloat);
    std::tie(shares_TC, chosen_TC) = probabilities_TE.topk(router.choices, 1);
    // Dividing by their sum would leave rounding errors in the gradient of every other expert. Adafactor makes full
    // steps of those.
    if (router.renormalised) shares_TC = logits_TE.gather(1, chosen_TC).softmax(1, at::kFloat);
  }
  shares_TC = (router.scale == 1 ? shares_TC : shares_TC * router.scale).to(logits_TE.dtype());
}

Tensor Routing::statistics() const {
  return at::stack({probabilities_TE, at::zeros_like(probabilities_TE).scatter_(1, chosen_TC, 1)}, 1);
}

Tensor balance_loss(const Layout& layout, const Tensor& statistics_T2E, int64_t layers, Communicator* context) {
  const std::vector<SegmentNode>& segments = layout.all_segments();
  if (segments.empty()) return statistics_T2E.sum({1, 2});
  std::vector<bool> is_leaf(segments.size(), true);
  for (const auto& [run, parent] : segments) {
    if (parent) is_leaf[*parent] = false;
  }
  std::vector<Tensor> sums = sums_by_segment(layout, statistics_T2E, context);
  std::vector<Tensor> means;
  for (size_t i = 0; i < sums.size(); ++i) {
    const auto& [run, parent] = segments[i];
    if (parent) sums[i] = sums[*parent] + sums[i];
    const bool is_filler = i + layout.fillers >= sums.size();
    if (is_leaf[i]) means.push_back(is_filler ? sums[i] * 0 : sums[i] / (layers * (run.position + run.length)));
  }
  const Tensor means_S2E = at::stack(means);
  return (means_S2E.select(1, 0) * means_S2E.select(1, 1).detach()).sum(1) * statistics_T2E.size(2);
}

}  // namespace burnish
