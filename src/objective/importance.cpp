#include "objective/importance.h"

#include <cmath>

#include "objective/statistics.h"

namespace burnish {

void ImportanceOptions::declare(OptionTable& table) {
  table.section("Rollouts from elsewhere");
  table
      .option("importance_sampling_correction", corrects,
              "Weigh rollouts that bring their log-probs by how much likelier the policy finds them.")
      .alias("vllm_importance_sampling_correction");
  table
      .choice("importance_sampling_mode", mode,
              {{"sequence_mask", Mode::sequence_mask},
               {"sequence_truncate", Mode::sequence_truncate},
               {"token_mask", Mode::token_mask},
               {"token_truncate", Mode::token_truncate}},
              "Whether a rollout or a token has such a weight, and whether one beyond the bounds is 0 or the bound.")
      .alias("vllm_importance_sampling_mode");
  table.option("importance_sampling_clip_min", least, "The lower bound.")
      .alias("vllm_importance_sampling_clip_min")
      .at_least(0);
  table.option("importance_sampling_clip_max", most, "The upper bound.")
      .alias("vllm_importance_sampling_clip_max", "vllm_importance_sampling_cap")
      .above(0);
}

ImportanceWeights::ImportanceWeights(const ImportanceOptions& options, Trajectories trajectories) : options_(options) {
  if (!options.corrects || std::ranges::none_of(trajectories, &Trajectory::is_off_policy)) return;
  std::vector<double> all;
  for (const Trajectory& trajectory : trajectories) {
    if (trajectory.is_masked) continue;
    const size_t end = all.size() + trajectory.target_count();
    if (trajectory.is_off_policy) std::ranges::copy(trajectory.sampled_log_probs, std::back_inserter(all));
    all.resize(end, NAN);
  }
  if (!all.empty()) sampled_N_ = at::tensor(all, at::kDouble);
}

Tensor ImportanceWeights::sampled_N(const Scores& scores, const Tensor& before_N) const {
  if (!*this) return before_N;
  const Tensor own_N = scores.of_positions(sampled_N_);
  return at::where(own_N.isnan(), before_N, own_N);
}

Tensor ImportanceWeights::weights_N(const Scores& scores, const Tensor& before_N) const {
  if (!*this) return at::ones_like(before_N);
  const Tensor leads_N = before_N - sampled_N(scores, before_N);
  const Tensor ratios_N = (is_per_sequence() ? scores.spread(scores.sum(leads_N)) : leads_N).exp();
  const Tensor bounded_N = ratios_N.clamp(options_.least.value_or(0), options_.most.value_or(INFINITY));
  using Mode = ImportanceOptions::Mode;
  const bool masks = options_.mode == Mode::token_mask || options_.mode == Mode::sequence_mask;
  return masks ? ratios_N.masked_fill(bounded_N != ratios_N, 0) : bounded_N;
}

Metrics ImportanceWeights::metrics(const Scores& scores, const Tensor& before_N) const {
  if (!*this) return {};
  const Tensor all_N = weights_N(scores, before_N);
  const Tensor counted = is_per_sequence() ? scores.sum(all_N) / scores.lengths_S() : all_N;
  return {{"sampling/importance_sampling_ratio/min", counted.min().item<double>()},
          {"sampling/importance_sampling_ratio/mean", average(counted)},
          {"sampling/importance_sampling_ratio/max", counted.max().item<double>()}};
}

}  // namespace burnish
