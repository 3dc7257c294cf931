#include "ops/routing.h"

#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace burnish {
namespace {

/// An empty run starts at the same row as the one after it.
using RunKey = std::pair<int64_t, int64_t>;

RunKey key_of(const Run& run) { return {run.row, run.length}; }

std::map<RunKey, Tensor> sums_by_span(const Layout& layout, const Tensor& statistics_T2E) {
  std::vector<int64_t> lengths;
  lengths.reserve(layout.spans.size());
  for (const AttentionSpan& span : layout.spans) lengths.push_back(span.queries.length);
  const std::vector<Tensor> parts = statistics_T2E.split_with_sizes(lengths);
  std::map<RunKey, Tensor> sums;
  for (size_t i = 0; i < parts.size(); ++i) sums[key_of(layout.spans[i].queries)] = parts[i].sum(0);
  return sums;
}

std::set<RunKey> shared_prefixes(const Layout& layout) {
  std::set<RunKey> prefixes;
  for (const AttentionSpan& span : layout.spans) {
    for (size_t i = 0; i + 1 < span.keys.size(); ++i) prefixes.insert(key_of(span.keys[i]));
  }
  return prefixes;
}

}  // namespace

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
  if (layout.spans.empty()) return statistics_T2E.sum({1, 2});
  const std::map<RunKey, Tensor> sums = sums_by_span(layout, statistics_T2E);
  const std::set<RunKey> prefixes = shared_prefixes(layout);

  std::vector<Tensor> means;
  for (const auto& [queries, runs] : layout.spans) {
    if (prefixes.contains(key_of(queries))) continue;
    Tensor sum_2E = sums.at(key_of(runs[0]));
    for (size_t i = 1; i < runs.size(); ++i) sum_2E = sum_2E + sums.at(key_of(runs[i]));
    means.push_back(sum_2E / (layers * (queries.position + queries.length)));
  }
  const Tensor means_S2E = at::stack(means);
  return (means_S2E.select(1, 0) * means_S2E.select(1, 1).detach()).sum(1) * statistics_T2E.size(2);
}

}  // namespace burnish
