#include "engine/sampler.h"

#include <algorithm>

#include "core/error.h"
#include "engine/walk.h"

namespace burnish {
namespace {

/// A batch takes prompts until it has this many, or its cache this many rows.
constexpr size_t batch_prompts = 32;
constexpr int64_t batch_cache_rows = 8192;

struct Sequence {
  std::span<const TokenId> prompt;
  RandomKey key;
  int64_t first_cache_row = 0;
  int64_t most_new_tokens = 0;
  std::vector<TokenId> completion;

  [[nodiscard]] int64_t end_cache_row() const { return first_cache_row + std::ssize(prompt) + most_new_tokens; }

  [[nodiscard]] bool done(const Sampling& sampling) const {
    return std::ssize(completion) >= most_new_tokens || sampling.without_stop(completion).size() < completion.size();
  }

  /// Adds the tokens that the cache does not have yet.
  void lay_out(LayoutBuilder& builder) const {
    const auto fresh = completion.empty() ? prompt : std::span(completion).last(1);
    const int64_t cached = std::ssize(prompt) + std::ssize(completion) - std::ssize(fresh);
    builder.sample_after(builder.add_cached(fresh, first_cache_row, cached));
  }
};

void complete(Policy& policy, std::vector<Sequence>& batch, const Sampling& sampling) {
  KvCache cache(batch.back().end_cache_row());
  std::vector<Sequence*> running(batch.size());
  std::ranges::transform(batch, running.begin(), [](Sequence& sequence) { return &sequence; });

  while (true) {
    std::erase_if(running, [&](const Sequence* sequence) { return sequence->done(sampling); });
    if (running.empty()) return;
    const auto make_pass = [&](size_t) {
      LayoutBuilder builder;
      for (const Sequence* sequence : running) sequence->lay_out(builder);
      return Pass{.kernels = policy.kernels(), .layout = builder.build(policy.placement().device), .cache = &cache};
    };
    const Tensor tokens_S = at::empty({std::ssize(running)}, at::kInt);
    auto* tokens = tokens_S.data_ptr<TokenId>();
    walk_forward(policy, {1, make_pass}, [&](size_t, const Activations& output) {
      const Tensor logits_SV = output[0].cpu();
      for (int64_t i = 0; i < std::ssize(running); ++i) {
        tokens[i] = choose_token(logits_SV[i], sampling, running[i]->key.uniform(running[i]->completion.size()));
      }
    });
    // Only the last stage has logits, and all ranks must stop at the same token.
    const Group& ranks = policy.placement().ranks.all;
    ranks.broadcast(tokens_S, ranks.size() - 1);
    for (size_t i = 0; i < running.size(); ++i) running[i]->completion.push_back(tokens[i]);
  }
}

}  // namespace

void Sampling::declare(OptionTable& table) {
  table.option("max_new_tokens", max_new_tokens, "The most tokens of a completion.").at_least(1).at_most(1 << 24);
  table.option("temperature", temperature, "Divides the logits; 0 always takes the likeliest token.").at_least(0);
  table.option("top_k", top_k, "Draw from only this many of the likeliest tokens; 0 is off.").at_least(0);
  table.option("top_p", top_p, "Draw from only the likeliest tokens that hold this much probability.")
      .above(0)
      .at_most(1);
}

std::span<const TokenId> Sampling::without_stop(std::span<const TokenId> completion) const {
  const bool stopped = !completion.empty() && std::ranges::count(stop_tokens, completion.back()) > 0;
  return completion.first(completion.size() - (stopped ? 1 : 0));
}

TokenId choose_token(const Tensor& logits_V, const Sampling& sampling, double draw) {
  if (!std::isfinite(logits_V.max().item<double>())) {
    throw Error("the model's logits are not finite.", "Its weights are damaged, or too large for this --dtype.");
  }
  if (sampling.temperature == 0) return logits_V.argmax().item<TokenId>();

  const auto [sorted_V, tokens_V] = logits_V.sort(/*stable=*/std::optional(true), 0, /*descending=*/true);
  const Tensor kept = (sampling.top_k > 0 ? sorted_V.slice(0, 0, sampling.top_k) : sorted_V).to(at::kDouble);
  const Tensor cumulative = ((kept - kept[0]) / sampling.temperature).softmax(0).cumsum(0);
  const std::span<const double> mass(cumulative.const_data_ptr<double>(), cumulative.numel());
  const auto last = std::lower_bound(mass.begin(), mass.end() - 1, sampling.top_p);
  return tokens_V[std::upper_bound(mass.begin(), last, draw * *last) - mass.begin()].item<TokenId>();
}

void sample(Policy& policy, std::span<const std::vector<TokenId>> prompts, const Sampling& sampling, RandomKey key,
            const std::function<void(size_t, const std::vector<TokenId>&)>& finished) {
  const DecoderConfig& config = policy.config();
  for (size_t first = 0; first < prompts.size();) {
    std::vector<Sequence> batch;
    for (int64_t rows = 0;
         first + batch.size() < prompts.size() && batch.size() < batch_prompts && rows < batch_cache_rows;
         rows = batch.back().end_cache_row()) {
      const size_t index = first + batch.size();
      // Learned positions run out; the last token is only written, never read.
      const int64_t room =
          config.rope ? sampling.max_new_tokens : config.max_positions + 1 - std::ssize(prompts[index]);
      batch.push_back({prompts[index], key.with(index), rows, std::min(sampling.max_new_tokens, room), {}});
    }
    complete(policy, batch, sampling);
    for (const Sequence& sequence : batch) finished(first++, sequence.completion);
  }
}

}  // namespace burnish
