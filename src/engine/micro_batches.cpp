#include "engine/micro_batches.h"

#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <set>
#include <utility>

namespace burnish {
namespace {

/// The tokens of a group that have to run. Its last example is the trunk, from which the others fork.
struct Branches {
  Branches(const Batch& batch, size_t index, Extent extent) {
    for (const Example* example : batch.group(index)) {
      const auto last = std::find(example->is_target.rbegin(), example->is_target.rend(), 1);
      const bool is_whole = extent == Extent::whole || batch.scored == Scored::last_token;
      const int64_t length = is_whole ? example->length() : std::max<int64_t>(0, example->is_target.rend() - last - 1);
      tokens.push_back(std::span(example->tokens).first(length));
    }
    shared.resize(tokens.size());
    if (tokens.size() == 1) return;
    const std::span<const TokenId> trunk = tokens.back();
    for (size_t i = 0; i + 1 < tokens.size(); ++i) {
      // Under LongRoPE, the same tokens have other keys in a long sequence than in a short one.
      if (batch.is_long(*batch.group(index)[i]) != batch.is_long(*batch.group(index).back())) continue;
      // Each keeps a token of its own, so that it stays a sequence of its own to the routers' loss.
      const int64_t common = std::ranges::mismatch(tokens[i], trunk).in1 - tokens[i].begin();
      shared[i] = std::max<int64_t>(0, std::min({common, std::ssize(tokens[i]) - 1, std::ssize(trunk) - 1}));
    }
    // Answers to one prompt share little else, and all fork at one place. The branches of a chat fork turn by turn.
    const std::span others(shared.begin(), shared.end() - 1);
    if (!batch.group(index).back()->branches_off) std::ranges::fill(others, std::ranges::min(others));
    shared.back() = std::ranges::max(others);
    forks = {shared.begin(), shared.end()};
    forks.erase(0);
  }

  std::vector<std::span<const TokenId>> tokens;
  /// How many of each one's first tokens run only once, and the distinct such counts.
  std::vector<int64_t> shared;
  std::set<int64_t> forks;
};

struct Pile {
  double work = 0;
  int64_t tokens = 0;
  MicroBatch groups;
};

std::optional<Pile> pile_of(const Batch& batch, size_t index, const Workload& workload) {
  const BatchShape shape = shape_of(batch, {&index, 1}, workload.extent);
  if (shape.scored == 0) return std::nullopt;
  const double pairs = shape.pairs + shape.source * shape.source / 2;
  return Pile{.work = shape.scored * static_cast<double>(workload.per_target) +
                      shape.size() * static_cast<double>(workload.per_token) +
                      pairs * static_cast<double>(workload.per_pair),
              .tokens = static_cast<int64_t>(shape.size()),
              .groups = {index}};
}

void add_group(LayoutBuilder& builder, const Batch& batch, size_t index, std::optional<RandomKey> key, Extent extent) {
  const Branches branches(batch, index, extent);
  std::vector<Run> source;
  if (const std::vector<TokenId>& tokens = batch.group(index)[0]->source; !tokens.empty()) {
    const size_t segment = builder.source().add({.tokens = tokens, .dropout_key = key ? key->with("source") : key});
    source = builder.source().keys_of(segment);
  }
  const auto add = [&](const Segment& segment) {
    const size_t added = builder.add(segment);
    if (!source.empty()) builder.read_source(added, source);
    return added;
  };
  // The trunk's shared segments, by where each starts.
  std::map<int64_t, size_t> starts;
  const auto segment_before = [&](int64_t end) {
    return end == 0 ? std::nullopt : std::optional(std::prev(starts.lower_bound(end))->second);
  };
  for (int64_t begin = 0; const int64_t end : branches.forks) {
    const Segment segment{branches.tokens.back().subspan(begin, end - begin), segment_before(begin), key,
                          batch.is_long(*batch.group(index).back())};
    starts[std::exchange(begin, end)] = add(segment);
  }

  const size_t size = branches.tokens.size();
  for (size_t branch = 0; branch < size; ++branch) {
    const Example& example = *batch.group(index)[branch];
    const int64_t shared = branches.shared[branch];
    if (branches.tokens[branch].empty()) continue;
    const size_t own = add({.tokens = branches.tokens[branch].subspan(shared),
                            .prefix = segment_before(shared),
                            .dropout_key = key && size > 1 ? key->with(branch) : key,
                            .is_long = batch.is_long(example)});
    const auto score = [&](int64_t position, TokenId target) {
      if (position >= shared) return builder.score(own, position - shared, target);
      const auto [start, segment] = *std::prev(starts.upper_bound(position));
      builder.score(segment, position - start, target);
    };
    if (batch.scored == Scored::last_token) {
      score(example.length() - 1, example.tokens.back());
      continue;
    }
    for (int64_t i = 1; i < example.length(); ++i) {
      if (example.is_target[i] != 0) score(i - 1, example.tokens[i]);
    }
  }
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
    if (batch.tokens > 0 && batch.tokens + tokens > max_tokens) return std::nullopt;
    batch.work += work;
    batch.tokens += tokens;
    batch.groups.push_back(group[0]);
    lightest.pop();
    lightest.emplace(batch.work, index);
  }
  return batches;
}

}  // namespace

BatchShape shape_of(const Batch& batch, std::span<const size_t> groups, Extent extent) {
  BatchShape shape;
  const auto add = [&](int64_t from, int64_t to) {
    const auto begin = static_cast<double>(from);
    const auto end = static_cast<double>(to);
    shape += {.tokens = end - begin,
              .pairs = (end * end - begin * begin) / 2,
              .keys = end,
              .longest = end,
              .longest_own = end - begin};
  };
  for (const size_t index : groups) {
    for (const Example* example : batch.group(index)) shape.scored += static_cast<double>(batch.scored_in(*example));
    const auto source = static_cast<double>(batch.group(index)[0]->source.size());
    shape += {.source = source, .longest = source, .longest_own = source};
    const Branches branches(batch, index, extent);
    for (int64_t begin = 0; const int64_t end : branches.forks) add(std::exchange(begin, end), end);
    for (size_t i = 0; i < branches.tokens.size(); ++i) add(branches.shared[i], std::ssize(branches.tokens[i]));
  }
  return shape;
}

Batch regrouped(Batch batch, const Workload& workload, int64_t max_tokens, const Ranks& ranks) {
  batch.short_context = workload.short_context;
  if (batch.by_prompt) batch.group_ends = group_by_prompt(batch.examples, max_tokens, ranks.all.size());
  return batch;
}

std::vector<size_t> group_by_prompt(Examples examples, int64_t max_tokens, int64_t least_groups) {
  const auto prompt_of = [](const Example* example) {
    return std::span(example->tokens).first(example->length() - example->target_count());
  };
  int64_t longest = 0;
  for (const Example* example : examples) longest = std::max(longest, example->total_length());
  const size_t most = std::max<size_t>(1, examples.size() / least_groups);
  std::vector<size_t> ends;
  size_t first = 0;
  int64_t tokens = 0;
  for (size_t i = 0; i < examples.size(); ++i) {
    tokens += examples[i]->target_count();
    const bool joins = i > 0 && i - first < most && tokens <= std::max(max_tokens, 2 * longest) &&
                       examples[i]->source == examples[first]->source &&
                       std::ranges::equal(prompt_of(examples[i]), prompt_of(examples[first]));
    if (joins) {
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
  const auto [max_tokens, replicas, least_rounds] = batching;
  std::vector<Pile> singles;
  int64_t total = 0;
  for (size_t i = 0; i < batch.groups(); ++i) {
    if (auto pile = pile_of(batch, i, workload)) {
      total += std::min(pile->tokens, max_tokens);
      singles.push_back(std::move(*pile));
    }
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
  for (auto next = batches->begin(); next != batches->end() && next->tokens > 0;) {
    std::ranges::sort(had);
    for (auto& [work, replica] : had) {
      work += next->work;
      hands[replica].push_back(std::move(next++->groups));
    }
  }
  return hands;
}

Layout lay_out(const Batch& batch, std::span<const size_t> chosen, std::optional<RandomKey> dropout_key, Extent extent,
               at::Device device) {
  LayoutBuilder builder;
  for (const size_t index : chosen) {
    add_group(builder, batch, index, dropout_key ? dropout_key->with(index) : dropout_key, extent);
  }
  return builder.build(device);
}

}  // namespace burnish
