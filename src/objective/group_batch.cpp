#include "objective/group_batch.h"

#include "objective/statistics.h"

namespace burnish {

GroupBatch GroupBatch::of(Trajectories trajectories, bool on_policy, double tokens,
                          const ImportanceOptions& importance) {
  std::vector<double> advantages;
  std::vector<double> left_out;
  for (const Trajectory& trajectory : trajectories)
    (trajectory.is_masked ? left_out : advantages).push_back(trajectory.advantage);
  return {.advantages_S = at::tensor(advantages, at::kDouble),
          .advantages_N = column_N(trajectories, &Trajectory::advantages),
          .sampled_N = column_N(trajectories, &Trajectory::log_probs),
          .on_policy = on_policy,
          .reference_N = column_N(trajectories, &Trajectory::reference_log_probs),
          .completions = std::max(static_cast<double>(trajectories.size()), 1.0),
          .tokens = tokens,
          .left_out_S = at::tensor(left_out, at::kDouble),
          .importance = {importance, trajectories}};
}

Metrics clip_metrics(const Tensor& low, const Tensor& high, const Tensor& low_S, const Tensor& high_S) {
  if (low.numel() == 0) return {};
  return {{"clip_ratio/low_mean", average(low)},
          {"clip_ratio/low_min", low_S.min().item<double>()},
          {"clip_ratio/high_mean", average(high)},
          {"clip_ratio/high_max", high_S.max().item<double>()},
          {"clip_ratio/region_mean", average(low | high)}};
}

Metrics policy_metrics(const Scores& scores, const GroupBatch& batch) {
  Metrics metrics =
      Metrics{{"entropy", average(scores[Score::entropy])}} + batch.importance.metrics(scores, batch.before_N(scores));
  if (!batch.on_policy || (batch.sampled_N.numel() == 0 && !batch.importance)) return metrics;
  const Tensor sampled_N =
      batch.importance ? batch.importance.sampled_N(scores, batch.before_N(scores)) : batch.sampled_N;
  const Tensor distance_N = (scores[Score::log_prob] - sampled_N).abs();
  return metrics + Metrics{{"sampling/sampling_logp_difference/mean", average(distance_N)},
                           {"sampling/sampling_logp_difference/max", distance_N.max().item<double>()}};
}

}  // namespace burnish
