#include "objective/bradley_terry.h"

#include "objective/statistics.h"

namespace burnish {

Objective bradley_terry(const Tensor& margins_S, double centring) {
  const auto loss = [=](const Scores& scores, const StepCounts& step) {
    const auto [chosen_P, rejected_P] = unpair(scores[Score::value]);
    const Tensor margins_P = unpair(scores.of_examples(margins_S)).first;
    const Tensor loss_P =
        -at::log_sigmoid(chosen_P - rejected_P - margins_P) + centring * (chosen_P + rejected_P).square();
    return loss_P.sum() / (step.examples() / 2);
  };
  const auto metrics = [](const Scores& scores) {
    const Tensor rewards_S = scores[Score::value];
    const auto [chosen_P, rejected_P] = unpair(rewards_S);
    return Metrics{{"accuracy", average(chosen_P > rejected_P)},
                   {"margin", average(chosen_P - rejected_P)},
                   {"min_reward", rewards_S.min().item<double>()},
                   {"mean_reward", average(rewards_S)},
                   {"max_reward", rewards_S.max().item<double>()}};
  };
  return {loss, metrics};
}

}  // namespace burnish
