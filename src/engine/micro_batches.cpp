#include "engine/micro_batches.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

namespace burnish {
namespace {

int64_t tokens_to_run(const Example& example, Extent extent) {
  if (extent == Extent::whole) return example.length();
  const auto last = std::find(example.is_target.rbegin(), example.is_target.rend(), 1);
  return std::max<int64_t>(0, example.is_target.rend() - last - 1);
}

struct Load {
  double work = 0;
  int64_t tokens = 0;
  MicroBatch examples;
};

/// Each example, the heaviest first, joins the lightest micro-batch. Gives none when one would be too long.
std::optional<std::vector<Load>> fill(const std::vector<Load>& heaviest_first, size_t count, int64_t max_tokens) {
  std::vector<Load> batches(count);
  using Entry = std::pair<double, size_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> lightest;
  for (size_t i = 0; i < count; ++i) lightest.emplace(0, i);
  for (const auto& [work, tokens, example] : heaviest_first) {
    const size_t index = lightest.top().second;
    Load& batch = batches[index];
    if (batch.tokens > 0 && batch.tokens + tokens > max_tokens) return std::nullopt;
    batch.work += work;
    batch.tokens += tokens;
    batch.examples.push_back(example[0]);
    lightest.pop();
    lightest.emplace(batch.work, index);
  }
  return batches;
}

}  // namespace

double Workload::of(const Example& example) const {
  const auto tokens = static_cast<double>(tokens_to_run(example, extent));
  return tokens * (static_cast<double>(per_token) + tokens / 2 * static_cast<double>(per_pair)) +
         static_cast<double>(example.target_count() * per_target);
}

std::vector<std::vector<MicroBatch>> deal(Examples examples, const Workload& workload, const Dealing& dealing) {
  const auto [max_tokens, replicas, least_rounds] = dealing;
  std::vector<Load> singles;
  int64_t total = 0;
  for (size_t i = 0; i < examples.size(); ++i) {
    if (examples[i]->target_count() == 0) continue;
    singles.push_back({workload.of(*examples[i]), tokens_to_run(*examples[i], workload.extent), {i}});
    total += std::min(singles.back().tokens, max_tokens);
  }
  std::ranges::stable_sort(singles, std::greater(), &Load::work);

  std::optional<std::vector<Load>> batches;
  int64_t rounds = std::max(least_rounds, (total + max_tokens * replicas - 1) / (max_tokens * replicas));
  for (; !batches; rounds += 1 + rounds / 16) batches = fill(singles, rounds * replicas, max_tokens);
  std::ranges::stable_sort(*batches, std::greater(), &Load::work);

  // In each round, the replica that has had the least takes the most.
  std::vector<std::vector<MicroBatch>> hands(replicas);
  std::vector<std::pair<double, int>> had(replicas);
  for (int replica = 0; replica < replicas; ++replica) had[replica].second = replica;
  for (auto batch = batches->begin(); batch != batches->end() && batch->tokens > 0;) {
    std::ranges::sort(had);
    for (auto& [work, replica] : had) {
      work += batch->work;
      hands[replica].push_back(std::move(batch++->examples));
    }
  }
  return hands;
}

Layout lay_out(Examples examples, std::span<const size_t> chosen, std::optional<RandomKey> dropout_key, Extent extent,
               at::Device device) {
  LayoutBuilder builder;
  for (const size_t index : chosen) {
    const Example& example = *examples[index];
    const int64_t length = tokens_to_run(example, extent);
    const size_t segment = builder.add({.tokens = std::span(example.tokens).first(length),
                                        .dropout_key = dropout_key ? dropout_key->with(index) : dropout_key});
    for (int64_t i = 0; i + 1 < example.length(); ++i) {
      if (example.is_target[i + 1] != 0) builder.score(segment, i, example.tokens[i + 1]);
    }
  }
  return builder.build(device);
}

}  // namespace burnish
