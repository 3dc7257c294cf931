#include "sampler/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "core/error.h"
#include "core/memory.h"
#include "ops/transfers.h"

namespace burnish {
namespace {

/// What is added to the logits of a row.
std::map<TokenId, float> shifts_of(const Sampling& sampling, std::span<const TokenId> completion) {
  std::map<TokenId, float> shifts;
  if (sampling.presence_penalty != 0 || sampling.frequency_penalty != 0) {
    for (const TokenId token : completion) {
      shifts.try_emplace(token, static_cast<float>(-sampling.presence_penalty)).first->second -=
          static_cast<float>(sampling.frequency_penalty);
    }
  }
  for (const auto& [token, bias] : sampling.logit_bias) shifts[token] += bias;
  if (std::ssize(completion) >= sampling.min_new_tokens) return shifts;
  for (const TokenId token : sampling.stop_tokens) shifts[token] = -std::numeric_limits<float>::infinity();
  return shifts;
}

/// The logits in fp32, with repeats penalised (Keskar et al., 2019) and those shifts added. Undefined where nothing
/// changes.
Tensor adjusted(const Tensor& logits_SV, const Sampling& sampling, std::span<const PendingDraw> rows) {
  const int64_t vocabulary = logits_SV.size(1);
  std::vector<int64_t> seen;
  std::vector<int64_t> shifted;
  std::vector<float> shifts;
  for (int64_t start = 0; const auto& [key, prompt, completion] : rows) {
    const auto has_logit = [&](TokenId token) { return token >= 0 && token < vocabulary; };
    for (const std::span<const TokenId> tokens : {prompt, completion}) {
      for (const TokenId token : tokens.first(sampling.repetition_penalty == 1 ? 0 : tokens.size())) {
        if (has_logit(token)) seen.push_back(start + token);
      }
    }
    for (const auto& [token, shift] : shifts_of(sampling, completion)) {
      if (!has_logit(token)) continue;
      shifted.push_back(start + token);
      shifts.push_back(shift);
    }
    start += vocabulary;
  }
  if (seen.empty() && shifted.empty()) return {};

  const Tensor copy = logits_SV.flatten().to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  const auto on_device = [&](const std::vector<int64_t>& places) { return upload(at::tensor(places), copy.device()); };
  if (!seen.empty()) {
    // A token that is there twice gets the same value twice.
    const Tensor places = on_device(seen);
    const Tensor before = copy.index_select(0, places);
    const auto penalty = static_cast<float>(sampling.repetition_penalty);
    copy.index_copy_(0, places, at::where(before < 0, before * penalty, before / penalty));
  }
  if (!shifted.empty()) {
    const Tensor places = on_device(shifted);
    copy.index_copy_(0, places, copy.index_select(0, places) + upload(at::tensor(shifts), copy.device()));
  }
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
  return min_new_tokens > 0 || top_k > 0 || top_p < 1 || min_p > 0 || repetition_penalty != 1 ||
         presence_penalty != 0 || frequency_penalty != 0 || !logit_bias.empty();
}

bool Sampling::draws_like(const Sampling& other) const {
  const auto settings = [](const Sampling& of) {
    return std::tie(of.temperature, of.top_k, of.top_p, of.min_p, of.repetition_penalty, of.presence_penalty,
                    of.frequency_penalty, of.logit_bias, of.min_new_tokens, of.stop_tokens);
  };
  return this == &other || settings(*this) == settings(other);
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

void rank_tokens(const Tensor& logits_SV, std::span<const TokenId> tokens, int64_t top, std::vector<Choice>& rankings) {
  const Tensor log_probs_SV = logits_SV.log_softmax(1, at::kFloat);
  const Tensor own_S = upload(at::tensor(std::vector<int64_t>(tokens.begin(), tokens.end())), logits_SV.device());
  const Tensor places = at::cat({own_S.unsqueeze(1), std::get<1>(log_probs_SV.topk(top, 1))}, 1);
  const Tensor log_probs = log_probs_SV.gather(1, places).cpu();
  const Tensor ids = places.to(at::kCPU, at::kInt);
  for (int64_t i = 0; i < ids.numel(); ++i)
    rankings.push_back({ids.const_data_ptr<TokenId>()[i], log_probs.const_data_ptr<float>()[i]});
}

}  // namespace burnish
