#include "ops/routing.h"

#include <tuple>

namespace burnish {

Routing::Routing(const Tensor& logits_TE, int64_t choices, bool renormalised)
    : probabilities_TE(logits_TE.softmax(1, at::kFloat)) {
  std::tie(shares_TC, chosen_TC) = probabilities_TE.topk(choices, 1);
  if (renormalised) shares_TC = shares_TC / shares_TC.sum(1, true);
  shares_TC = shares_TC.to(logits_TE.dtype());
}

Tensor Routing::statistics() const {
  return at::stack({probabilities_TE, at::zeros_like(probabilities_TE).scatter_(1, chosen_TC, 1)}, 1);
}

Tensor balance_loss(const Layout& layout, const Tensor& statistics_T2E, int64_t layers) {
  if (layout.segments.empty()) return statistics_T2E.sum({1, 2});
  std::vector<int64_t> lengths;
  std::vector<bool> is_leaf(layout.segments.size(), true);
  for (const auto& [run, parent] : layout.segments) {
    lengths.push_back(run.length);
    if (parent) is_leaf[*parent] = false;
  }
  std::vector<Tensor> sums = statistics_T2E.split_with_sizes(lengths);
  std::vector<Tensor> means;
  for (size_t i = 0; i < sums.size(); ++i) {
    const auto& [run, parent] = layout.segments[i];
    sums[i] = parent ? sums[*parent] + sums[i].sum(0) : sums[i].sum(0);
    if (is_leaf[i]) means.push_back(sums[i] / (layers * (run.position + run.length)));
  }
  const Tensor means_S2E = at::stack(means);
  return (means_S2E.select(1, 0) * means_S2E.select(1, 1).detach()).sum(1) * statistics_T2E.size(2);
}

}  // namespace burnish
