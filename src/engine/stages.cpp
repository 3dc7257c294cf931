#include "engine/stages.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <utility>

#include "core/error.h"

namespace burnish {
namespace {

std::vector<int64_t> costs_of(const Model& model) {
  std::vector<int64_t> costs(model.blocks.size());
  std::ranges::transform(model.blocks, costs.begin(), [](const auto& block) { return block->work; });
  return costs;
}

}  // namespace

Stages::Stages(std::span<const int64_t> costs, int count) {
  require(count >= 1 && std::cmp_less_equal(count, costs.size()), "each stage has a block");
  struct Split {
    /// The dearest run; then, to settle ties evenly, the sum of squares.
    std::pair<double, double> cost = {std::numeric_limits<double>::infinity(), 0};
    std::vector<size_t> cuts;
  };
  // The best split of the first i blocks among the stages so far.
  std::vector<Split> best(costs.size() + 1);
  best[0] = {{0, 0}, {0}};
  for (int stage = 0; stage < count; ++stage) {
    std::vector<Split> longer(best.size());
    for (size_t end = 1; end < best.size(); ++end) {
      double run = 0;
      for (size_t first = end; first-- > 0;) {
        run += static_cast<double>(costs[first]);
        const std::pair cost(std::max(best[first].cost.first, run), best[first].cost.second + run * run);
        if (!best[first].cuts.empty() && cost < longer[end].cost) longer[end] = {cost, best[first].cuts};
      }
      if (!longer[end].cuts.empty()) longer[end].cuts.push_back(end);
    }
    best = std::move(longer);
  }
  cuts_ = best.back().cuts;
}

Stages::Stages(const Model& model, int count) : Stages(costs_of(model), count) {}

std::vector<std::vector<int>> Stages::holders(const Model& model) const {
  std::unordered_map<const WeightSpec*, std::vector<int>> by_weight;
  for (int stage = 0; stage < count(); ++stage) {
    for (size_t block = first_block(stage); block < end_block(stage); ++block) {
      for (const Weight& weight : model.blocks[block]->weights) {
        std::vector<int>& stages = by_weight[&weight.spec()];
        if (stages.empty() || stages.back() != stage) stages.push_back(stage);
      }
    }
  }
  std::vector<std::vector<int>> all(model.parameters.size());
  std::ranges::transform(model.parameters, all.begin(),
                         [&](const Parameter& parameter) { return by_weight.at(&parameter.weight.spec()); });
  return all;
}

std::vector<Move> one_forward_one_backward(int stage, int stages, size_t micro_batches) {
  const size_t lead = stages - 1 - stage;
  std::vector<Move> moves;
  for (size_t i = 0; i < micro_batches + lead; ++i) {
    if (i < micro_batches) moves.push_back({i, false});
    if (i >= lead) moves.push_back({i - lead, true});
  }
  return moves;
}

}  // namespace burnish
