#include "objective/entropy_bonus.h"

namespace burnish {

Tensor is_uncertain_N(const Scores& scores, double share) {
  const Tensor entropy_N = scores[Score::entropy].detach();
  return share < 1 && entropy_N.numel() > 0 ? entropy_N >= entropy_N.quantile(1 - share)
                                            : at::ones_like(entropy_N, at::kBool);
}

Objective with_entropy_bonus(const Objective& objective, double weight, double share) {
  if (weight == 0) return objective;
  const auto loss = [=](const Scores& scores, const StepCounts& step) {
    const Tensor counts_N = is_uncertain_N(scores, share);
    const int64_t count = share < 1 ? counts_N.sum().item<int64_t>() : step.targets();
    return objective.loss(scores, step) -
           weight * (scores[Score::entropy] * counts_N).sum() / std::max<int64_t>(count, 1);
  };
  const auto metrics = [=](const Scores& scores) {
    const StepCounts step{scores.lengths_S().to(at::kLong)};
    return objective.metrics(scores) +
           Metrics{{"policy_loss", objective.loss(scores, step).item<double>()}, {"entropy_coef", weight}};
  };
  using Form = Objective::Form;
  return {loss, metrics, objective.form == Form::joint ? Form::joint : Form::separable,
          /*differentiates_entropy=*/true};
}

}  // namespace burnish
