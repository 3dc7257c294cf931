#include "objective/pair_losses.h"

#include <array>
#include <cmath>

namespace burnish {
namespace {

using at::log_sigmoid;

Tensor margin(const Pairs& pairs) { return pairs.chosen.score_P - pairs.rejected.score_P; }

Tensor margin_per_token(const Pairs& pairs) {
  return pairs.chosen.score_P / pairs.chosen.length_P - pairs.rejected.score_P / pairs.rejected.length_P;
}

/// The cross-entropy of a preference that is wrong with probability `doubt`.
Tensor logistic(const Tensor& logit_P, double doubt = 0) {
  return -(1 - doubt) * log_sigmoid(logit_P) - doubt * log_sigmoid(-logit_P);
}

Tensor sorted(const Tensor& x_P) { return std::get<0>(x_P.sort(/*stable=*/std::optional(true), 0)); }

/// DPO (Rafailov et al., 2023); with label smoothing, conservative DPO (Mitchell, 2023).
Tensor sigmoid(const Pairs& pairs, const PairSettings& with) {
  return logistic(with.beta * margin(pairs), with.label_smoothing);
}

/// DPO with each log-ratio divided by its length (Lambert et al., 2024).
Tensor sigmoid_norm(const Pairs& pairs, const PairSettings& with) {
  return logistic(with.beta * margin_per_token(pairs));
}

/// RSO's hinge (Liu et al., 2023).
Tensor hinge(const Pairs& pairs, const PairSettings& with) { return at::relu(1 - with.beta * margin(pairs)); }

/// IPO (Azar et al., 2023).
Tensor ipo(const Pairs& pairs, const PairSettings& with) {
  return (margin_per_token(pairs) - 0.5 / with.beta).square();
}

/// EXO (Ji et al., 2024): the divergence of the policy's preference from the smoothed label.
Tensor exo_pair(const Pairs& pairs, const PairSettings& with) {
  const auto term = [](const Tensor& logit_P, double label) {
    return logit_P.sigmoid() * (log_sigmoid(logit_P) - std::log(label));
  };
  const Tensor logit_P = with.beta * margin(pairs);
  return term(logit_P, 1 - with.label_smoothing) + term(-logit_P, with.label_smoothing);
}

/// NCA (Chen et al., 2024).
Tensor nca_pair(const Pairs& pairs, const PairSettings& with) {
  const Tensor chosen_P = with.beta * pairs.chosen.log_ratio_P();
  return logistic(chosen_P) + (logistic(-chosen_P) + logistic(-with.beta * pairs.rejected.log_ratio_P())) / 2;
}

/// Robust DPO (Chowdhury et al., 2024), which is unbiased when labels are flipped at that rate.
Tensor robust(const Pairs& pairs, const PairSettings& with) {
  const double flips = with.label_smoothing;
  return logistic(with.beta * margin(pairs), -flips / (1 - 2 * flips));
}

/// Unbiased DPO: the likelihood of the label as it was observed, flips included.
Tensor udpo(const Pairs& pairs, const PairSettings& with) {
  const double odds = with.label_smoothing / (1 - with.label_smoothing);
  const Tensor logit_P = with.beta * margin(pairs);
  const Tensor observed_P = at::logaddexp(log_sigmoid(logit_P), log_sigmoid(-logit_P) + std::log(odds));
  return observed_P * ((std::sqrt(odds) + 1) / (std::sqrt(odds) - 1));
}

/// BCO (Jung et al., 2024).
Tensor bco_pair(const Pairs& pairs, const PairSettings& with) {
  return logistic(with.beta * pairs.chosen.log_ratio_P()) + logistic(-with.beta * pairs.rejected.log_ratio_P());
}

/// SPPO with hard labels (Wu et al., 2024).
Tensor sppo_hard(const Pairs& pairs, const PairSettings& with) {
  const double goal = 0.5 / with.beta;
  return (pairs.chosen.log_ratio_P() - goal).square() + (pairs.rejected.log_ratio_P() + goal).square();
}

/// AOT (Melnyk et al., 2024) compares two distributions quantile by quantile: here the two models' margins.
Tensor aot(const Pairs& pairs, const PairSettings& with) {
  const auto& [chosen, rejected, likelihood] = pairs;
  const Tensor lead_P = sorted(chosen.policy_P - rejected.policy_P) - sorted(chosen.reference_P - rejected.reference_P);
  return logistic(with.beta * lead_P, with.label_smoothing);
}

/// The same for the chosen and the rejected log-ratios.
Tensor aot_unpaired(const Pairs& pairs, const PairSettings& with) {
  const Tensor lead_P = sorted(pairs.chosen.log_ratio_P()) - sorted(pairs.rejected.log_ratio_P());
  return logistic(with.beta * lead_P, with.label_smoothing);
}

/// APO (D'Oosterlinck et al., 2024), for chosen completions that are better than the model's own.
Tensor apo_zero(const Pairs& pairs, const PairSettings& with) {
  return (-with.beta * pairs.chosen.log_ratio_P()).sigmoid() + (with.beta * pairs.rejected.log_ratio_P()).sigmoid();
}

/// And for those that are worse.
Tensor apo_down(const Pairs& pairs, const PairSettings& with) {
  return (with.beta * pairs.chosen.log_ratio_P()).sigmoid() + (-with.beta * margin(pairs)).sigmoid();
}

/// DiscoPOP (Lu et al., 2024).
Tensor discopop(const Pairs& pairs, const PairSettings& with) {
  const Tensor logit_P = with.beta * margin(pairs);
  return at::lerp(logistic(logit_P), (-logit_P).exp(), (logit_P / with.discopop_tau).sigmoid());
}

Tensor sft(const Pairs& pairs, const PairSettings& /*with*/) { return pairs.likelihood_loss_P; }

/// The same with each pair counting alike, whatever its length.
Tensor sft_norm(const Pairs& pairs, const PairSettings& /*with*/) { return -pairs.chosen.per_token_P(); }

/// ORPO (Hong et al., 2024), with beta for its lambda.
Tensor orpo(const Pairs& pairs, const PairSettings& with) {
  return -pairs.chosen.per_token_P() + with.beta * logistic(pairs.log_odds_ratio_P());
}

/// SimPO (Meng et al., 2024).
Tensor simpo(const Pairs& pairs, const PairSettings& with) {
  const Tensor lead_P = pairs.chosen.per_token_P() - pairs.rejected.per_token_P();
  return logistic(with.beta * lead_P - with.simpo_gamma, with.label_smoothing);
}

constexpr std::array losses = {
    PairLoss{.name = "sigmoid", .loss_P = sigmoid, .smoothed = true},
    PairLoss{.name = "sigmoid_norm", .loss_P = sigmoid_norm},
    PairLoss{.name = "hinge", .loss_P = hinge},
    PairLoss{.name = "ipo", .loss_P = ipo},
    PairLoss{.name = "exo_pair", .loss_P = exo_pair, .smoothed = true},
    PairLoss{.name = "nca_pair", .loss_P = nca_pair, .plain_ratios = true},
    PairLoss{.name = "robust", .loss_P = robust, .smoothed = true},
    PairLoss{.name = "udpo", .loss_P = udpo, .smoothed = true},
    PairLoss{.name = "bco_pair", .loss_P = bco_pair, .plain_ratios = true},
    PairLoss{.name = "sppo_hard", .loss_P = sppo_hard, .plain_ratios = true},
    PairLoss{.name = "aot", .loss_P = aot, .smoothed = true, .plain_ratios = true, .sorts = true},
    PairLoss{.name = "aot_unpaired", .loss_P = aot_unpaired, .smoothed = true, .plain_ratios = true, .sorts = true},
    PairLoss{.name = "apo_zero", .loss_P = apo_zero, .plain_ratios = true},
    PairLoss{.name = "apo_down", .loss_P = apo_down, .plain_ratios = true},
    PairLoss{.name = "discopop", .loss_P = discopop},
    PairLoss{.name = "sft", .loss_P = sft},
    PairLoss{.name = "sft_norm", .loss_P = sft_norm, .reference_free = true},
    PairLoss{.name = "orpo", .loss_P = orpo, .plain_ratios = true, .reference_free = true},
    PairLoss{.name = "simpo", .loss_P = simpo, .smoothed = true, .plain_ratios = true, .reference_free = true},
};

}  // namespace

Tensor Pairs::log_odds_ratio_P() const {
  const auto log_odds = [](const Side& side) {
    // In fp32, a likelihood can be exactly 1.
    const Tensor log_prob_P = side.per_token_P().clamp_max(-1e-7);
    return log_prob_P - (-log_prob_P.expm1()).log();
  };
  return log_odds(chosen) - log_odds(rejected);
}

std::span<const PairLoss> pair_losses() { return losses; }

}  // namespace burnish
