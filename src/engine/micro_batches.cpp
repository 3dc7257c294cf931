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

}  // namespace

std::vector<std::vector<size_t>> cut_micro_batches(Examples examples, int64_t max_tokens, Extent extent) {
  using Sized = std::pair<int64_t, size_t>;
  std::vector<Sized> longest_first;
  int64_t total = 0;
  for (size_t i = 0; i < examples.size(); ++i) {
    const int64_t tokens = tokens_to_run(*examples[i], extent);
    if (tokens > 0) longest_first.emplace_back(tokens, i);
    total += std::min(tokens, max_tokens);
  }
  std::ranges::stable_sort(longest_first, std::greater(), &Sized::first);

  // Each example joins the lightest micro-batch, of as few as could hold them all, and more are opened when needed.
  std::vector<std::vector<size_t>> batches((total + max_tokens - 1) / max_tokens);
  std::priority_queue<Sized, std::vector<Sized>, std::greater<>> lightest;
  for (size_t i = 0; i < batches.size(); ++i) lightest.emplace(0, i);
  for (const auto& [tokens, example] : longest_first) {
    if (const int64_t load = lightest.top().first; load > 0 && load + tokens > max_tokens) {
      lightest.emplace(0, batches.size());
      batches.emplace_back();
    }
    const auto [load, batch] = lightest.top();
    lightest.pop();
    batches[batch].push_back(example);
    lightest.emplace(load + tokens, batch);
  }
  return batches;
}

Layout lay_out(Examples examples, std::span<const size_t> chosen, std::optional<RandomKey> dropout_key, Extent extent) {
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
  return builder.build();
}

}  // namespace burnish
