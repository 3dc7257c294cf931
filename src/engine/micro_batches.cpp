#include "engine/micro_batches.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

namespace burnish {
namespace {

struct Pile {
  double work = 0;
  int64_t tokens = 0;
  MicroBatch groups;
};

std::optional<Pile> pile_of(const Batch& batch, size_t index, const Workload& workload) {
  const BatchShape shape = SegmentTree(batch, {&index, 1}).shape();
  if (shape.scored == 0) return std::nullopt;
  const double pairs = shape.pairs + shape.side * shape.side / 2;
  return Pile{.work = shape.scored * static_cast<double>(workload.per_target) +
                      shape.size() * static_cast<double>(workload.per_token) +
                      pairs * static_cast<double>(workload.per_pair),
              .tokens = static_cast<int64_t>(shape.size()),
              .groups = {index}};
}

/// Each group, the heaviest first, joins the lightest micro-batch. Gives none when one would be too long.
std::optional<std::vector<Pile>> fill(const std::vector<Pile>& heaviest_first, size_t count, int64_t max_tokens) {
  std::vector<Pile> batches(count);
  using Entry = std::pair<double, size_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> lightest;
  for (size_t i = 0; i < count; ++i) lightest.emplace(0, i);
  for (const auto& [work, tokens, group] : heaviest_first) {
    const size_t index = lightest.top().second;
    Pile& batch = batches[index];
    if (!batch.groups.empty() && batch.tokens + tokens > max_tokens) return std::nullopt;
    batch.work += work;
    batch.tokens += tokens;
    batch.groups.push_back(group[0]);
    lightest.pop();
    lightest.emplace(batch.work, index);
  }
  return batches;
}

}  // namespace

MicroBatching MicroBatching::among(const Ranks& ranks, const Batch& batch, int64_t rank_tokens) {
  // A text's reward must not depend on its neighbours, which would decide where it is cut. Its rank has no graph to
  // keep.
  const bool are_judged_alone = batch.scored == Scored::last_token && batch.group_size == 1;
  const int sharers = are_judged_alone ? 1 : ranks.context.size();
  const int64_t stages = ranks.stages.size();
  return {rank_tokens * sharers, ranks.peers.size() / sharers, stages > 1 ? 2 * stages : 1, sharers};
}

Batch as_run_by(const Workload& workload, Batch batch, bool has_dropout_key) {
  batch.extent = workload.extent;
  batch.drops = has_dropout_key && workload.drops;
  batch.short_context = workload.short_context;
  return batch;
}

Batch regrouped(Batch batch, const Workload& workload, bool has_dropout_key, int64_t max_tokens, const Ranks& ranks) {
  const int sharers = ranks.context.size();
  if (batch.by_prompt)
    batch.group_ends = group_by_prompt(batch.examples, max_tokens * sharers, ranks.all.size() / sharers);
  return as_run_by(workload, std::move(batch), has_dropout_key);
}

std::vector<size_t> group_by_prompt(Examples examples, int64_t max_tokens, int64_t least_groups) {
  const auto prompt_of = [](const Example* example) {
    return std::span(example->tokens).first(std::ranges::find(example->is_target, 1) - example->is_target.begin());
  };
  const auto has_branches = [&](size_t i) { return i + 1 < examples.size() && examples[i + 1]->branches_off; };
  int64_t longest = 0;
  for (const Example* example : examples) longest = std::max(longest, example->total_length());
  const size_t most = std::max<size_t>(1, examples.size() / least_groups);
  std::vector<size_t> ends;
  size_t first = 0;
  int64_t tokens = 0;
  for (size_t i = 0; i < examples.size(); ++i) {
    tokens += examples[i]->length() - std::ssize(prompt_of(examples[i]));
    const bool joins = i > 0 && i - first < most && tokens <= std::max(max_tokens, 2 * longest) && !has_branches(i) &&
                       !has_branches(first) && examples[i]->side_input == examples[first]->side_input &&
                       std::ranges::equal(prompt_of(examples[i]), prompt_of(examples[first]));
    if (joins || examples[i]->branches_off) {
      ++ends.back();
    } else {
      first = i;
      tokens = examples[i]->total_length();
      ends.push_back(i + 1);
    }
  }
  return ends;
}

std::vector<std::vector<MicroBatch>> deal(const Batch& batch, const Workload& workload, const MicroBatching& batching) {
  const auto [limit, replicas, least_rounds, sharers] = batching;
  std::vector<Pile> singles;
  MicroBatch all;
  for (size_t i = 0; i < batch.groups(); ++i) {
    if (auto pile = pile_of(batch, i, workload)) {
      singles.push_back(std::move(*pile));
      all.push_back(i);
    }
  }
  // What all have in common is in each micro-batch once.
  const int64_t shared = SegmentTree::shared_by_all(batch, all);
  const int64_t max_tokens = std::max<int64_t>(limit - shared, 1);
  int64_t total = 0;
  for (Pile& single : singles) {
    single.tokens -= shared;
    single.work -= static_cast<double>(shared * workload.per_token);
    total += std::min(single.tokens, max_tokens);
  }
  std::ranges::stable_sort(singles, std::greater(), &Pile::work);

  std::optional<std::vector<Pile>> batches;
  int64_t rounds = std::max(least_rounds, (total + max_tokens * replicas - 1) / (max_tokens * replicas));
  for (; !batches; rounds += 1 + rounds / 16) batches = fill(singles, rounds * replicas, max_tokens);
  std::ranges::stable_sort(*batches, std::greater(), &Pile::work);

  // In each round, the replica that has had the least takes the most.
  std::vector<std::vector<MicroBatch>> hands(replicas);
  std::vector<std::pair<double, int>> had(replicas);
  for (int replica = 0; replica < replicas; ++replica) had[replica].second = replica;
  for (auto next = batches->begin(); next != batches->end() && !next->groups.empty();) {
    std::ranges::sort(had);
    for (auto& [work, replica] : had) {
      work += next->work;
      hands[replica].push_back(std::move(next++->groups));
    }
  }
  return hands;
}

}  // namespace burnish
