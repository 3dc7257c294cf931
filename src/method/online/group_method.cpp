#include "method/online/group_method.h"

#include <fmt/format.h>

#include "objective/statistics.h"

namespace burnish {

void GroupOptions::declare(OptionTable& table) {
  constexpr double most = 1 << 24;
  table.section("Groups");
  table.option("num_generations", size, "The completions of each prompt. The batch size counts completions.")
      .at_least(2)
      .at_most(most);
  table.option("num_generations_eval", evaluation_size, "The same in evaluation, when that is to differ.")
      .at_least(1)
      .at_most(most);
  table
      .option("generation_batch_size", batch,
              "The completions that are sampled at a time; by default those of one step.")
      .at_least(1)
      .at_most(most);
  table.option("steps_per_generation", micro_steps, "The same, counted as gradient_accumulation_steps counts.")
      .at_least(1)
      .at_most(most);
  table.option("num_iterations", iterations, "The passes over each such batch.").at_least(1).at_most(most);
  table.option("mask_truncated_completions", masks_truncated,
               "Learn nothing from a completion that did not stop by itself.");
  table.option("dynamic_sample", resamples, "Replace each group whose rewards are all equal by one for another row.");
  table.option("max_resample_times", resamplings, "How often that is tried for one batch.").at_least(1).at_most(1000);
}

Json GroupMethod::prepare_groups(Job& job, const char* name, bool needs_reference) {
  prepare_rollouts(job, needs_reference, groups_.size, groups_.evaluation_size.value_or(groups_.size));
  if (job.is_open_loop()) job.call.warn_without_effect({"dynamic_sample"}, "the loop is your own");
  if (!groups_.resamples) job.call.warn_without_effect({"max_resample_times"}, "dynamic_sample is off");
  if (groups_.batch && groups_.micro_steps) {
    throw InputError("generation_batch_size and steps_per_generation are both set.", "Leave one of them out.");
  }
  if (const int64_t accumulation = job.options.steps.accumulation; groups_.micro_steps) {
    parts_ = parts_of(*groups_.micro_steps, accumulation, "steps_per_generation", "gradient_accumulation_steps");
  }
  return {{"method", name},
          {"use of a reference", needs_reference},
          {"num_generations", groups_.size},
          {"num_iterations", groups_.iterations},
          {"generation_batch_size", groups_.batch ? Json(*groups_.batch) : Json()},
          {"steps for each generation", parts_}};
}

StepOptions GroupMethod::settle_steps(StepOptions steps) {
  if (groups_.batch)
    parts_ = parts_of(*groups_.batch, steps.batch_size, "generation_batch_size", "the completions of a step");
  const int64_t completions = parts_ * steps.batch_size;
  if (completions % groups_.size != 0 && !job_->is_open_loop()) {
    throw InputError(fmt::format("{} completions are sampled at a time, which is no multiple of num_generations, {}.",
                                 completions, groups_.size),
                     "Change --per_device_train_batch_size or --gradient_accumulation_steps. That costs no memory.");
  }
  steps.batch_size = prompts_per_batch_ = std::max<int64_t>(completions / groups_.size, 1);
  steps.repeats = steps_per_batch_ = parts_ * groups_.iterations;
  return steps;
}

/// Several batches in a step are the same as one, if each is used once.
int64_t GroupMethod::parts_of(int64_t batch, int64_t step, const char* batch_name, const char* step_name) const {
  if (batch % step == 0) return batch / step;
  if (step % batch == 0 && groups_.iterations == 1) return 1;
  throw InputError(fmt::format("{} is {}, which is no multiple of {}, {}.", batch_name, batch, step_name, step),
                   "Sample for a whole number of optimizer steps at a time.");
}

const RewardTable& GroupMethod::roll_out_groups(Executor& run, Examples prompts) {
  const RewardTable& rewards = roll_out(run, prompts, groups_.resamples ? groups_.resamplings : 0);
  for (Trajectory& trajectory : trajectories_) trajectory.is_masked = groups_.masks_truncated && !trajectory.ended;
  // One step on its own rollouts has ratios of exactly 1, and so needs no log-probs.
  if (trajectories_[0].log_probs.empty() && (steps_per_batch_ > 1 || reference_))
    set_log_probs(&Trajectory::log_probs, score(run, ModelId::policy));
  if (reference_) score_with_reference(run);
  return rewards;
}

Metrics GroupMethod::set_advantages(const GroupAdvantages& found) {
  for (int64_t i = 0; i < std::ssize(trajectories_); ++i)
    trajectories_[i].advantage = found.advantages_S[i].item<double>();
  return reward_metrics() + Metrics{{"frac_reward_zero_std", average(found.spreads_S <= 1e-8)}};
}

Metrics GroupMethod::reward_metrics() const {
  const Tensor rewards_S = new_rewards_->totals_S();
  return {{"reward", rewards_S.nanmean().item<double>()}, {"reward_std", spread_of(rewards_S).item<double>()}};
}

std::pair<std::vector<Trajectory>, GroupBatch> GroupMethod::next_part(const Executor& run) const {
  const int64_t parts = run.context().trains ? parts_ : 1;
  const int64_t taken = steps_per_batch_ - steps_left();
  std::vector<Trajectory> part = mini_batch(run, taken % parts, parts);
  const double tokens = std::max(static_cast<double>(target_count(trajectories_)), 1.0) / static_cast<double>(parts);
  GroupBatch batch = GroupBatch::of(part, /*on_policy=*/taken == 0, tokens, online_.importance);
  return {std::move(part), std::move(batch)};
}

Json GroupMethod::state() const {
  Json saved = OnlineMethod::state();
  Json& all = saved["method"] = Json::array();
  if (steps_left() == 0) return saved;
  for (const Trajectory& trajectory : trajectories_) {
    all.push_back({{"source", trajectory.example.side_input.tokens},
                   {"tokens", trajectory.example.tokens},
                   {"is_target", trajectory.example.is_target},
                   {"line", trajectory.example.line},
                   {"counts", !trajectory.is_masked},
                   {"advantage", trajectory.advantage},
                   {"sampled", trajectory.log_probs},
                   {"reference", trajectory.reference_log_probs}});
    for (const Example& branch : trajectory.earlier_branches)
      all.back()["earlier"].push_back({{"tokens", branch.tokens}, {"is_target", branch.is_target}});
    if (trajectory.is_off_policy) all.back()["off_policy"] = trajectory.sampled_log_probs;
    if (!trajectory.advantages.empty()) all.back()["advantages"] = trajectory.advantages;
  }
  return saved;
}

void GroupMethod::restore(const Json& saved) {
  OnlineMethod::restore(saved);
  for (const Json& one : saved.at("method")) {
    Trajectory& trajectory = trajectories_.emplace_back();
    const auto read = [&](const char* key, auto& field) { one.at(key).get_to(field); };
    read("source", trajectory.example.side_input.tokens);
    read("tokens", trajectory.example.tokens);
    read("is_target", trajectory.example.is_target);
    read("line", trajectory.example.line);
    trajectory.is_masked = !one.at("counts").get<bool>();
    read("advantage", trajectory.advantage);
    read("sampled", trajectory.log_probs);
    read("reference", trajectory.reference_log_probs);
    for (const Json& branch : member(one, "earlier")) {
      trajectory.earlier_branches.push_back({.tokens = branch.at("tokens"),
                                             .is_target = branch.at("is_target"),
                                             .line = trajectory.example.line,
                                             .branches_off = std::exchange(trajectory.example.branches_off, true)});
    }
    trajectory.is_off_policy = has(one, "off_policy");
    if (trajectory.is_off_policy) read("off_policy", trajectory.sampled_log_probs);
    if (has(one, "advantages")) read("advantages", trajectory.advantages);
  }
}

}  // namespace burnish
