#include "objective/kto.h"

#include <string>

#include "objective/statistics.h"

namespace burnish {

void KtoOptions::declare(OptionTable& table) {
  table.choice("loss_type", has_baseline, {{"kto", true}, {"apo_zero_unpaired", false}},
               "KTO, or the same without its baseline.");
  table.option("beta", beta, "How strongly the policy is held to the reference.").above(0);
  table.option("desirable_weight", desirable_weight, "The weight of rows whose label is true.").at_least(0);
  table.option("undesirable_weight", undesirable_weight, "The weight of rows whose label is false.").at_least(0);
}

double kto_baseline(const Tensor& policy_S, const Tensor& reference_S) {
  return (policy_S - reference_S).mean().clamp_min(0).item<double>();
}

Objective kto(const KtoOptions& options, const Tensor& desirable_S, const Tensor& reference_S, double baseline) {
  const auto loss = [=](const Scores& scores, const StepCounts& step) {
    const Tensor gain_S = options.beta * (scores.sum(Score::log_prob) - scores.of_examples(reference_S) - baseline);
    const Tensor loss_S = at::where(scores.of_examples(desirable_S), options.desirable_weight * at::sigmoid(-gain_S),
                                    options.undesirable_weight * at::sigmoid(gain_S));
    return loss_S.sum() / step.examples();
  };
  const auto metrics = [=](const Scores& scores) {
    Metrics all = {{"kl", baseline}, {"entropy", average(scores[Score::entropy])}};
    const Tensor log_probs_S = scores.sum(Score::log_prob);
    for (const std::string side : {"chosen", "rejected"}) {
      const Tensor among_S = desirable_S == (side == "chosen");
      if (!among_S.any().item<bool>()) continue;
      all.add("rewards/" + side, options.beta * average((log_probs_S - reference_S).masked_select(among_S)));
      all.add("logps/" + side, average(log_probs_S.masked_select(among_S)));
      all.add("logits/" + side, average(scores[Score::mean_logit].masked_select(scores.spread(among_S))));
    }
    const auto chosen = all.find("rewards/chosen");
    const auto rejected = all.find("rewards/rejected");
    if (chosen && rejected) all.add("rewards/margins", *chosen - *rejected);
    return all;
  };
  return {loss, metrics};
}

}  // namespace burnish
