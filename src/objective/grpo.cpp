#include "objective/grpo.h"

#include <cmath>

#include "objective/entropy_bonus.h"
#include "objective/statistics.h"

namespace burnish {
namespace {

using enum GrpoOptions::Loss;

bool clips(GrpoOptions::Loss loss) { return loss != cispo && loss != sapo && loss != vespo; }

/// The terms of some rollouts, each for every token.
struct Terms {
  const GrpoOptions& options;
  const GroupBatch& batch;
  const Scores& scores;
  Tensor log_probs_N = scores[Score::log_prob];
  Tensor advantages_N = batch.advantages_N.numel() > 0 ? scores.of_positions(batch.advantages_N)
                                                       : scores.spread(scores.of_examples(batch.advantages_S));
  Tensor weights_N = batch.weights_N(scores);
  Tensor log_ratios_N = batch.log_ratios_N(scores);
  Tensor ratios_N = (options.ratio_per_sequence ? scores.spread(mean_S(log_ratios_N)) : log_ratios_N).exp();

  [[nodiscard]] Tensor mean_S(const Tensor& x_N) const { return scores.sum(x_N.to(at::kDouble)) / scores.lengths_S(); }

  [[nodiscard]] Tensor by_sign(const GrpoOptions::BySign& setting) const {
    return at::full_like(advantages_N, setting.positive).masked_fill(advantages_N < 0, setting.negative);
  }

  [[nodiscard]] double cispo_cap() const { return options.clipping.high.value_or(5); }

  /// VESPO's weight, a function of the whole completion's ratio that is 1 at 1. Importance weights go into that ratio.
  [[nodiscard]] Tensor vespo_weights_N() const {
    const Tensor log_weights_N = weights_N.log().clamp(std::log(1e-8), 20);
    const Tensor counts_N = weights_N > 0;
    const Tensor log_weights_S =
        batch.importance.is_per_sequence() ? mean_S(log_weights_N) : scores.sum(log_weights_N * counts_N);
    const Tensor log_ratios_S = scores.sum(log_ratios_N.detach().clamp(-20, 20) * counts_N) + log_weights_S;
    const Tensor log_ratio_N = scores.spread(log_ratios_S.clamp(std::log(1e-8), 20));
    return (by_sign(options.vespo_power) * log_ratio_N -
            by_sign(options.vespo_decay).clamp_min(1e-4) * log_ratio_N.expm1())
        .exp();
  }

  [[nodiscard]] Tensor surrogate_N() const {
    // CISPO (MiniMax, 2025).
    if (options.loss == cispo) return -ratios_N.detach().clamp_max(cispo_cap()) * advantages_N * log_probs_N;
    if (options.loss == vespo) return -vespo_weights_N() * advantages_N * log_probs_N;
    if (options.loss != sapo) return options.clipping.loss(ratios_N, advantages_N);
    // SAPO (Gao et al., 2025).
    const Tensor temperature_N = by_sign(options.sapo_temperature);
    return -(temperature_N * (ratios_N - 1)).sigmoid() * 4 / temperature_N * advantages_N;
  }

  /// Schulman's k3 estimate of the divergence from the reference.
  [[nodiscard]] Tensor kl_N() const {
    const Tensor gap_N = scores.of_positions(batch.reference_N) - log_probs_N;
    return options.corrects_kl ? (gap_N.expm1() - gap_N) * log_ratios_N.exp() : gap_N.expm1() - gap_N;
  }

  [[nodiscard]] Tensor loss_N() const {
    Tensor terms_N = surrogate_N() * (options.loss == vespo ? weights_N > 0 : weights_N);
    if (options.off_policy_limit) {
      // A bad completion that the policy has already left behind teaches nothing (DeepSeek-AI, 2025).
      const Tensor falls_S = mean_S(batch.importance.sampled_N(scores, batch.before_N(scores)) - log_probs_N);
      terms_N = terms_N * ((advantages_N >= 0) | scores.spread(falls_S <= *options.off_policy_limit));
    }
    if (options.entropy_quantile < 1) terms_N = terms_N * is_uncertain_N(scores, options.entropy_quantile);
    return options.beta > 0 ? terms_N + options.beta * kl_N() : terms_N;
  }

  [[nodiscard]] Metrics metrics() const {
    Metrics all = policy_metrics(scores, batch);
    if (options.beta > 0) all.add("kl", average(kl_N()));
    // A ratio for a whole completion counts once.
    const auto counted = [&](const Tensor& x_N) {
      return options.ratio_per_sequence ? batch.among_all(mean_S(x_N) > 0) : x_N;
    };
    if (options.loss == cispo)
      all.add("cispo_clip_ratio", average(counted((ratios_N > cispo_cap()) & (advantages_N > 0))));
    if (options.loss == vespo) all.add("vespo/phi_seq_mean", average(mean_S(vespo_weights_N())));
    if (!clips(options.loss)) return all;
    const Tensor low_N = options.clipping.clips_low(ratios_N, advantages_N);
    const Tensor high_N = options.clipping.clips_high(ratios_N, advantages_N);
    return all + clip_metrics(counted(low_N), counted(high_N), mean_S(low_N), mean_S(high_N));
  }
};

}  // namespace

void GrpoOptions::declare(OptionTable& table) {
  table.choice("loss_type", loss,
               {{"grpo", grpo},
                {"dapo", dapo},
                {"bnpo", bnpo},
                {"dr_grpo", dr_grpo},
                {"cispo", cispo},
                {"sapo", sapo},
                {"luspo", luspo},
                {"vespo", vespo}},
               "The form of each token's term, and what their sum is divided by.");
  clipping.declare(table);
  table.option("delta", clipping.cap, "A cap on the ratio, for bad completions too.").above(1);
  table.choice("importance_sampling_level", ratio_per_sequence, {{"token", false}, {"sequence", true}},
               "Whether each token has its own ratio, or each completion.");
  table.option("beta", beta, "The weight of the divergence from the reference. At 0, no reference is loaded.")
      .at_least(0);
  table.option("use_bias_correction_kl", corrects_kl, "Multiply each token's divergence by its ratio.");
  table
      .option("top_entropy_quantile", entropy_quantile,
              "Learn from only this share of the step's tokens, those of the highest entropy.")
      .above(0)
      .at_most(1);
  table.option("off_policy_mask_threshold", off_policy_limit,
               "Leave out a bad completion whose mean log-prob has fallen by more than this since it was sampled.");
  table
      .option("sapo_temperature_pos", sapo_temperature.positive, "The temperature of SAPO's gate for good completions.")
      .above(0);
  table.option("sapo_temperature_neg", sapo_temperature.negative, "The same for bad ones.").above(0);
  table.option("vespo_k_pos", vespo_power.positive, "The power of the ratio in VESPO's weight for good completions.");
  table.option("vespo_k_neg", vespo_power.negative, "The same for bad ones.");
  table.option("vespo_lambda_pos", vespo_decay.positive, "How fast that weight decays for good completions.");
  table.option("vespo_lambda_neg", vespo_decay.negative, "The same for bad ones.");
}

std::vector<std::string> GrpoOptions::unread() const {
  std::vector<std::string> names;
  const auto add = [&](bool condition, std::initializer_list<const char*> more) {
    if (condition) names.insert(names.end(), more.begin(), more.end());
  };
  add(!clips(loss), {"epsilon", "delta"});
  add(loss == sapo || loss == vespo, {"epsilon_high"});
  add(loss != sapo, {"sapo_temperature_pos", "sapo_temperature_neg"});
  add(loss != vespo, {"vespo_k_pos", "vespo_k_neg", "vespo_lambda_pos", "vespo_lambda_neg"});
  add(loss == vespo, {"importance_sampling_level"});
  add(beta == 0, {"use_bias_correction_kl"});
  return names;
}

Objective grpo_loss(const GrpoOptions& options, const GroupBatch& batch, int64_t longest) {
  const auto loss = [=](const Scores& scores, const StepCounts& step) {
    const Terms terms{options, batch, scores};
    const Tensor loss_N = terms.loss_N();
    switch (options.loss) {
      case grpo:
      case sapo:
        return terms.mean_S(loss_N).sum() / batch.completions;
      case bnpo:
        return loss_N.sum() / std::max<int64_t>(step.targets(), 1);
      case dr_grpo:
        return loss_N.sum() / (batch.completions * static_cast<double>(longest));
      case luspo:
        return loss_N.sum() / batch.completions;
      default:
        return loss_N.sum() / batch.tokens;
    }
  };
  const auto metrics = [=](const Scores& scores) { return Terms{options, batch, scores}.metrics(); };
  using Form = Objective::Form;
  return {loss, metrics,
          options.entropy_quantile < 1             ? Form::joint
          : batch.is_linear() && options.beta == 0 ? Form::linear
                                                   : Form::separable};
}

}  // namespace burnish
