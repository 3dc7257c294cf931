#include "objective/dpo.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "objective/statistics.h"

namespace burnish {
namespace {

/// f-DPO (Wang et al., 2023): the derivative of the divergence's f, at the ratio with this log.
Tensor divergence_score(const Tensor& log_ratio, const DpoOptions& options) {
  using enum DpoOptions::Divergence;
  if (options.divergence == forward_kl) return -(-log_ratio).expm1();
  if (options.divergence == jensen_shannon) return std::numbers::ln2 + at::log_sigmoid(log_ratio);
  const double power = options.divergence_alpha - 1;
  if (options.divergence == reverse_kl || std::abs(power) < 1e-6) return log_ratio;
  // A gradient must still fit fp32.
  return (power * log_ratio).clamp_max(80).expm1() / power;
}

/// LD-DPO (Liu et al., 2024): tokens past the end of a pair's shorter completion count for less.
Tensor token_weights(const Scores& scores, double tail_weight) {
  const auto [chosen_P, rejected_P] = unpair(scores.lengths_S());
  const Tensor common_S = at::minimum(chosen_P, rejected_P).repeat_interleave(2);
  const Tensor in_tail_N = scores.offsets_N() >= scores.spread(common_S);
  return at::ones_like(in_tail_N, at::kDouble).masked_fill(in_tail_N, tail_weight);
}

/// WPO (Zhou et al., 2024).
Tensor pair_weights(const Scores& scores) {
  const Tensor aligned_N = (scores[Score::log_prob] - scores[Score::collision]).detach();
  const auto [chosen_P, rejected_P] = unpair(scores.sum(aligned_N) / scores.lengths_S());
  return (chosen_P + rejected_P).exp();
}

Pairs pairs_of(const Scores& scores, const Tensor& reference_N, const DpoOptions& options) {
  const Tensor weights_N = token_weights(scores, options.tail_weight.value_or(1));
  const Tensor policy_S = scores.sum(scores[Score::log_prob] * weights_N);
  const Tensor reference_S =
      reference_N.defined() ? scores.sum(scores.of_positions(reference_N) * weights_N) : at::zeros_like(policy_S);
  const auto side = [&](int64_t first) {
    const auto of = [&](const Tensor& x_S) { return x_S.slice(0, first, {}, 2); };
    return Side{of(policy_S), of(reference_S), divergence_score(of(policy_S - reference_S), options),
                of(scores.lengths_S())};
  };
  return {side(0), side(1)};
}

Metrics metrics_of(const Scores& scores, const Pairs& pairs, const DpoOptions& options) {
  // As in TRL, a loss without a reference reports log-probs for each token, and takes its rewards from them.
  const bool compares = options.needs_reference();
  const auto log_prob = [&](const Side& side) { return compares ? side.policy_P : side.per_token_P(); };
  const auto reward = [&](const Side& side) { return options.settings.beta * (log_prob(side) - side.reference_P); };
  const auto& [chosen, rejected, likelihood] = pairs;
  const auto [chosen_logits_P, rejected_logits_P] = unpair(scores.sum(Score::mean_logit));
  Metrics metrics = {{"rewards/chosen", average(reward(chosen))},
                     {"rewards/rejected", average(reward(rejected))},
                     {"rewards/accuracies", average(reward(chosen) > reward(rejected))},
                     {"rewards/margins", average(reward(chosen) - reward(rejected))},
                     {"logps/chosen", average(log_prob(chosen))},
                     {"logps/rejected", average(log_prob(rejected))},
                     {"logits/chosen", ratio_of_sums(chosen_logits_P, chosen.length_P)},
                     {"logits/rejected", ratio_of_sums(rejected_logits_P, rejected.length_P)},
                     {"entropy", average(scores[Score::entropy])},
                     {"mean_token_accuracy", ratio_of_sums(unpair(scores.sum(Score::is_top)).first, chosen.length_P)}};
  if (!options.has("orpo")) return metrics;
  return metrics + Metrics{{"nll_loss", -average(chosen.per_token_P())},
                           {"log_odds_ratio", average(at::log_sigmoid(pairs.log_odds_ratio_P()))},
                           {"log_odds_chosen", average(pairs.log_odds_ratio_P())}};
}

}  // namespace

Objective dpo(const DpoOptions& options, const Tensor& reference_N) {
  const std::vector<DpoOptions::Term> terms = options.terms();
  // TRL weighs the step's likelihood as a whole, and not each pair's share of it.
  const bool weighs_likelihood = options.weighs_pairs && (options.has("sft") || options.sft_weight > 0);
  const bool sorts = std::ranges::any_of(terms, [](const DpoOptions::Term& term) { return term.loss->sorts; });

  const auto loss = [=](const Scores& scores, const StepCounts& step) {
    Pairs pairs = pairs_of(scores, reference_N, options);
    const Tensor share_P = -unpair(scores.sum(Score::log_prob)).first / average(unpair(step.targets_S).first);
    pairs.likelihood_loss_P = weighs_likelihood ? share_P.mean().expand_as(share_P) : share_P;

    Tensor loss_P = at::zeros_like(share_P);
    for (const auto& [term, weight] : terms) loss_P = loss_P + weight * term->loss_P(pairs, options.settings);
    if (options.weighs_pairs) loss_P = loss_P * pair_weights(scores);
    return loss_P.sum() / (step.examples() / 2);
  };
  const auto metrics = [=](const Scores& scores) {
    return metrics_of(scores, pairs_of(scores, reference_N, options), options);
  };
  return {loss, metrics, sorts || weighs_likelihood ? Objective::Form::joint : Objective::Form::separable};
}

}  // namespace burnish
