#include "sampler/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.h"
#include "core/memory.h"
#include "ops/transfers.h"

namespace burnish {
namespace {

/// The logits in fp32, with repeats penalised (Keskar et al., 2019) and early stops ruled out. Undefined where neither
/// applies.
Tensor adjusted(const Tensor& logits_SV, const Sampling& sampling, std::span<const PendingDraw> rows) {
  const int64_t vocabulary = logits_SV.size(1);
  std::vector<int64_t> seen;
  std::vector<int64_t> barred;
  for (int64_t start = 0; const auto& [key, prompt, completion] : rows) {
    const auto add = [&](std::span<const TokenId> tokens, std::vector<int64_t>& places) {
      for (const TokenId token : tokens) {
        if (token >= 0 && token < vocabulary) places.push_back(start + token);
      }
    };
    if (sampling.repetition_penalty != 1) {
      add(prompt, seen);
      add(completion, seen);
    }
    if (std::ssize(completion) < sampling.min_new_tokens) add(sampling.stop_tokens, barred);
    start += vocabulary;
  }
  if (seen.empty() && barred.empty()) return {};

  const Tensor copy = logits_SV.flatten().to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  const auto on_device = [&](const std::vector<int64_t>& places) { return upload(at::tensor(places), copy.device()); };
  if (!seen.empty()) {
    // A token that is there twice gets the same value twice.
    const Tensor places = on_device(seen);
    const Tensor before = copy.index_select(0, places);
    const auto penalty = static_cast<float>(sampling.repetition_penalty);
    copy.index_copy_(0, places, at::where(before < 0, before * penalty, before / penalty));
  }
  if (!barred.empty()) copy.index_fill_(0, on_device(barred), -std::numeric_limits<float>::infinity());
  return copy.view_as(logits_SV);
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
  table
      .option("max_num_seqs", most_running,
              "The most sequences that a replica decodes at once. When unset, 64 on a CPU, and on a GPU as many as "
              "fit, up to 1024.")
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

std::vector<Choice> choose_tokens(const Kernels& kernels, const Tensor& logits_SV, const Sampling& sampling,
                                  std::span<const PendingDraw> rows) {
  std::vector<RandomKey> keys;
  for (const PendingDraw& row : rows) keys.push_back(row.key);
  std::vector<Choice> choices = kernels.draw(logits_SV, adjusted(logits_SV, sampling, rows), keys,
                                             {sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p});
  if (std::ranges::any_of(choices, [](const Choice& choice) { return std::isnan(choice.log_prob); }))
    throw Error("the model's logits are not finite.", "Its weights are damaged, or too large for this --dtype.");
  return choices;
}

}  // namespace burnish
