#include "objective/likelihood.h"

#include "objective/statistics.h"

namespace burnish {
namespace {

Metrics token_metrics(const Scores& scores) {
  return {{"entropy", average(scores[Score::entropy])}, {"mean_token_accuracy", average(scores[Score::is_top])}};
}

}  // namespace

Objective negative_log_likelihood() {
  const auto loss = [](const Scores& scores, const StepCounts& step) {
    return -scores[Score::log_prob].sum() / step.targets();
  };
  return {loss, token_metrics, Objective::Form::linear};
}

Objective mean_divergence() {
  Objective objective = negative_log_likelihood();
  objective.metrics = [](const Scores& scores) { return Metrics{{"entropy", average(scores[Score::entropy])}}; };
  return objective;
}

Objective dynamic_fine_tuning() {
  const auto loss = [](const Scores& scores, const StepCounts& step) {
    const Tensor log_probs_N = scores[Score::log_prob];
    return -(log_probs_N.detach().exp() * log_probs_N).sum() / step.targets();
  };
  return {loss, token_metrics};
}

}  // namespace burnish
