#include "engine/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/error.h"
#include "core/memory.h"

namespace burnish {
namespace {

std::span<float> elements(const Tensor& x_V) { return {x_V.data_ptr<float>(), static_cast<size_t>(x_V.numel())}; }

/// The logits with repeats penalised (Keskar et al., 2019) and early stops ruled out.
Tensor adjusted(const Tensor& logits_V, const Sampling& sampling, std::span<const TokenId> prompt,
                std::span<const TokenId> completion) {
  const bool must_go_on = std::ssize(completion) < sampling.min_new_tokens;
  if (sampling.repetition_penalty == 1 && !must_go_on) return logits_V;
  Tensor copy_V = logits_V.clone();
  const std::span<float> logits = elements(copy_V);
  if (const auto penalty = static_cast<float>(sampling.repetition_penalty); penalty != 1) {
    std::set<TokenId> seen(prompt.begin(), prompt.end());
    seen.insert(completion.begin(), completion.end());
    for (const TokenId token : seen)
      logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  }
  for (const TokenId token : sampling.stop_tokens) {
    if (must_go_on && token >= 0 && token < std::ssize(logits)) logits[token] = -std::numeric_limits<float>::infinity();
  }
  return copy_V;
}

/// The least weight that top_k, then top_p, then min_p let pass, where the greatest is 1.
float least_kept(std::span<const float> weights, const Sampling& sampling) {
  const auto floor = static_cast<float>(sampling.min_p);
  const bool takes_top_k = sampling.top_k > 0 && sampling.top_k < std::ssize(weights);
  if (!takes_top_k && sampling.top_p == 1) return floor;
  std::vector<float> kept(weights.begin(), weights.end());
  if (takes_top_k) {
    std::ranges::nth_element(kept, kept.begin() + sampling.top_k - 1, std::greater());
    kept.resize(sampling.top_k);
    if (sampling.top_p == 1) return std::max(floor, kept.back());
  }
  double total = 0;
  for (const float weight : kept) total += weight;
  // All weights below this together fit in the tail, so they need no sorting.
  const double small = (1 - sampling.top_p) * total / static_cast<double>(kept.size());
  std::erase_if(kept, [&](float weight) { return weight < small; });
  std::ranges::sort(kept, std::greater());
  double mass = 0;
  const auto last = std::find_if(kept.begin(), kept.end() - 1,
                                 [&](float weight) { return (mass += weight) >= sampling.top_p * total; });
  return std::max(floor, *last);
}

TokenId race(std::span<const float> weights, float least, RandomKey key) {
  TokenId winner = 0;
  double best = 0;
  for (TokenId token = 0; token < std::ssize(weights); ++token) {
    if (weights[token] < least) continue;
    // A clock's time, -log(1 - u), is at least u, which rules out nearly every token without a logarithm.
    const double uniform = key.uniform(token);
    if (weights[token] <= best * uniform) continue;
    if (const double speed = weights[token] / -std::log1p(-uniform); speed > best) {
      best = speed;
      winner = token;
    }
  }
  return winner;
}

}  // namespace

void Sampling::declare(OptionTable& table) {
  table.option("min_new_tokens", min_new_tokens, "No stop token is drawn before a completion has this many tokens.")
      .alias("min_completion_length")
      .at_least(0);
  table.option("top_k", top_k, "Draw from only this many of the likeliest tokens; 0 is off.").at_least(0);
  table.option("top_p", top_p, "Draw from only the likeliest tokens that hold this much probability.")
      .above(0)
      .at_most(1);
  table.option("min_p", min_p, "Draw from only the tokens that are at least this share as likely as the likeliest.")
      .at_least(0)
      .at_most(1);
  table
      .option("repetition_penalty", repetition_penalty,
              "Above 1, tokens that the sequence already has are less likely.")
      .above(0);
  table.option("max_num_seqs", most_running, "The most sequences that a replica decodes at once.")
      .at_least(1)
      .at_most(1 << 20);
  declare_bytes(table, "kv_cache_memory", cache_bytes, "The most that a rank takes for keys and values, such as 8GiB.");
  table.option("ds3_gather_for_generation", gathers,
               "Gather sharded or offloaded weights once for all tokens, when they fit.");
}

bool Sampling::distorts() const {
  return min_new_tokens > 0 || top_k > 0 || top_p < 1 || min_p > 0 || repetition_penalty != 1;
}

bool Sampling::stops(std::span<const TokenId> completion) const {
  return without_stop(completion).size() < completion.size() || (ends && ends(completion));
}

std::span<const TokenId> Sampling::without_stop(std::span<const TokenId> completion) const {
  const bool stopped = !completion.empty() && std::ranges::count(stop_tokens, completion.back()) > 0;
  return completion.first(completion.size() - (stopped ? 1 : 0));
}

Choice choose_token(const Tensor& logits_V, const Sampling& sampling, RandomKey key, std::span<const TokenId> prompt,
                    std::span<const TokenId> completion) {
  const double temperature = sampling.temperature == 0 ? 1 : sampling.temperature;
  // The greatest weight is 1 even at a temperature too small for fp32.
  const double sharpness = std::min(1 / temperature, 1e30);
  const auto weights_of = [&](const Tensor& x_V, float most) { return (x_V - most).mul_(sharpness).exp_(); };
  const auto most = logits_V.max().item<float>();
  if (!std::isfinite(most)) {
    throw Error("the model's logits are not finite.", "Its weights are damaged, or too large for this --dtype.");
  }
  const Tensor weights_V = weights_of(logits_V, most);

  const Tensor drawn_V = adjusted(logits_V, sampling, prompt, completion);
  const bool is_plain = drawn_V.is_same(logits_V);
  const float most_drawn = is_plain ? most : drawn_V.max().item<float>();
  TokenId token = 0;
  if (sampling.temperature == 0) {
    token = static_cast<TokenId>(std::ranges::find(elements(drawn_V), most_drawn) - elements(drawn_V).begin());
  } else {
    const Tensor drawn_weights_V = is_plain ? weights_V : weights_of(drawn_V, most_drawn);
    token = race(elements(drawn_weights_V), least_kept(elements(drawn_weights_V), sampling), key);
  }
  return {token, static_cast<float>((elements(logits_V)[token] - most) * sharpness -
                                    std::log(weights_V.sum().item<double>()))};
}

}  // namespace burnish
