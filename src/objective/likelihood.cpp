#include "objective/likelihood.h"

namespace burnish {
namespace {

/// The step's mean of a loss for each target, with TRL's metrics.
Loss mean_over_targets(const Tensor& loss_N, const TokenScores& scores, const Tensor& targets_N, StepCounts step) {
  const auto share = [&](const Tensor& x_N) { return x_N.sum(at::kDouble) / step.targets; };
  return {share(loss_N),
          {{"entropy", share(scores.entropy_N).item<double>()},
           {"mean_token_accuracy", share(scores.top_tokens_N.eq(targets_N)).item<double>()}}};
}

}  // namespace

Objective negative_log_likelihood() {
  const auto loss = [](const TokenScores& scores, const Tensor& targets_N, StepCounts step) {
    return mean_over_targets(-scores.log_probs_N, scores, targets_N, step);
  };
  return {.loss = loss, .linear = true};
}

Objective dynamic_fine_tuning() {
  const auto loss = [](const TokenScores& scores, const Tensor& targets_N, StepCounts step) {
    return mean_over_targets(-scores.log_probs_N.detach().exp() * scores.log_probs_N, scores, targets_N, step);
  };
  return {.loss = loss};
}

}  // namespace burnish
