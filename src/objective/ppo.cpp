#include "objective/ppo.h"

#include "objective/advantages.h"
#include "objective/statistics.h"

namespace burnish {

void PpoOptions::declare(OptionTable& table) {
  using enum Estimator;
  table
      .choice("kl_estimator", estimator, {{"k1", k1}, {"k3", k3}, {"kl", k1}, {"abs", absolute}, {"mse", square}},
              "How a token's log-ratio d to the reference is penalised: d, exp(-d) - 1 + d, |d|, or d^2 / 2.")
      .alias("kl_penalty");
  table.option("gamma", gamma, "The discount for each token.").at_least(0).at_most(1);
  table.option("lam", lambda, "GAE's lambda.").at_least(0).at_most(1);
  table.option("whiten_rewards", whitens_rewards, "Scale the tokens' rewards to variance 1, about their mean.");
  table.option("cliprange", clipping.low, "How far a ratio may move from 1 before it is clipped.").at_least(0);
  table.option("cliprange_value", value_clip, "How far a value may move before it is clipped.").at_least(0);
  table.option("vf_coef", value_weight, "The weight of the value loss.").at_least(0);
}

Tensor PpoOptions::kl_N(const Tensor& log_probs_N, const Tensor& reference_N) const {
  Tensor lead_N = log_probs_N - reference_N;
  if (estimator == Estimator::k3) return (-lead_N).expm1() + lead_N;
  if (estimator == Estimator::square) return lead_N.square() / 2;
  return estimator == Estimator::absolute ? lead_N.abs() : lead_N;
}

void set_ppo_advantages(std::span<Trajectory> trajectories, const PpoOptions& options, const Tensor& lengths_S,
                        const Tensor& values_N, const Tensor& penalties_N, const Tensor& scores_S) {
  Tensor rewards_N = (-penalties_N).index_add(0, lengths_S.cumsum(0) - 1, scores_S);
  if (options.whitens_rewards) rewards_N = whiten(rewards_N) + rewards_N.mean();
  const Tensor advantages_N = generalised_advantages(rewards_N, values_N, lengths_S, options.gamma, options.lambda);
  set_column(trajectories, &Trajectory::values, values_N, lengths_S);
  set_column(trajectories, &Trajectory::advantages, whiten(advantages_N), lengths_S);
  set_column(trajectories, &Trajectory::returns, advantages_N + values_N, lengths_S);
}

Objective ppo_policy_loss(const PpoOptions& options, Trajectories trajectories, const ImportanceOptions& importance) {
  const ImportanceWeights weights(importance, trajectories);
  const Tensor sampled_N = column_N(trajectories, &Trajectory::log_probs);
  const Tensor advantages_N = column_N(trajectories, &Trajectory::advantages);
  const auto log_ratios_N = [=](const Scores& scores) {
    return scores[Score::log_prob] - scores.of_positions(sampled_N);
  };
  const auto loss_N = [=](const Scores& scores) {
    return weights.weights_N(scores, scores.of_positions(sampled_N)) *
           options.clipping.loss(log_ratios_N(scores).exp(), scores.of_positions(advantages_N));
  };
  const auto metrics = [=](const Scores& scores) {
    const Tensor moved_N = log_ratios_N(scores);
    const Tensor ratios_N = moved_N.exp();
    const Clipping& clipping = options.clipping;
    return Metrics{{"loss/policy_avg", average(loss_N(scores))},
                   {"policy/approxkl_avg", average(moved_N.square()) / 2},
                   {"policy/policykl", -average(moved_N)},
                   {"policy/clipfrac_avg",
                    average(clipping.clips_low(ratios_N, advantages_N) | clipping.clips_high(ratios_N, advantages_N))},
                   {"policy/entropy_avg", average(scores[Score::entropy])},
                   {"val/ratio", average(ratios_N)}} +
           weights.metrics(scores, sampled_N);
  };
  return {[=](const Scores& scores, const StepCounts& step) { return loss_N(scores).sum() / step.targets(); }, metrics};
}

Objective ppo_value_loss(const PpoOptions& options, Trajectories trajectories) {
  const Tensor old_values_N = column_N(trajectories, &Trajectory::values);
  const Tensor all_returns_N = column_N(trajectories, &Trajectory::returns);
  // Half the squared errors of the values as they are, and as they are clipped.
  const auto errors_N = [=](const Scores& scores) {
    const Tensor values_N = scores[Score::value];
    const Tensor before_N = scores.of_positions(old_values_N);
    const Tensor returns_N = scores.of_positions(all_returns_N);
    const Tensor clipped_N = values_N.clamp(before_N - options.value_clip, before_N + options.value_clip);
    return std::pair((values_N - returns_N).square() / 2, (clipped_N - returns_N).square() / 2);
  };
  const auto loss = [=](const Scores& scores, const StepCounts& step) {
    const auto [free_N, clipped_N] = errors_N(scores);
    return options.value_weight * at::maximum(free_N, clipped_N).sum() / step.targets();
  };
  const auto metrics = [=](const Scores& scores) {
    const auto [free_N, clipped_N] = errors_N(scores);
    return Metrics{{"loss/value_avg", average(at::maximum(free_N, clipped_N))},
                   {"val/clipfrac_avg", average(clipped_N > free_N)}};
  };
  return {loss, metrics};
}

Objective ppo_loss(const PpoOptions& options, Trajectories trajectories, const ImportanceOptions& importance) {
  const Objective policy = ppo_policy_loss(options, trajectories, importance);
  const Objective value = ppo_value_loss(options, trajectories);
  return {[=](const Scores& scores, const StepCounts& step) {
            return policy.loss(scores, step) + value.loss(scores, step);
          },
          [=](const Scores& scores) { return policy.metrics(scores) + value.metrics(scores); }};
}

}  // namespace burnish
