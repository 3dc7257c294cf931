#include "method/online/rloo.h"

namespace burnish {

void Rloo::declare_method(OptionTable& table) {
  table.section("Loss");
  table
      .option("beta", beta_,
              "Times a completion's log-ratio to the reference, what is taken off its reward. At 0, no reference is "
              "loaded.")
      .at_least(0);
  clipping_.declare(table);
  table.option("normalize_advantages", standardises_, "Scale the advantages of a batch to mean 0 and variance 1.");
  table.option("reward_clip_range", reward_range_, "The least and the greatest reward.");
  groups_.declare(table);
  online_.sampling = {.max_new_tokens = 512, .temperature = 1};
  online_.declare(table, "max_completion_length");
}

void Rloo::check(const Invocation& call, TrainingOptions& options) {
  online_.settle(call, options);
  if (!reward_range_.empty() && (reward_range_.size() != 2 || reward_range_[0] > reward_range_[1])) {
    throw InputError("reward_clip_range is not a least and a greatest number.",
                     "Write it like --reward_clip_range=-5,5.");
  }
}

std::unique_ptr<Method> Rloo::method_for(Job& job) const {
  const auto advantages = [this](const RewardTable& reward_table, const Tensor& log_ratios_S, int64_t group) {
    const Tensor rewards_S = reward_range_.empty() ? reward_table.totals_S()
                                                   : reward_table.totals_S().clamp(reward_range_[0], reward_range_[1]);
    return leave_one_out(rewards_S - beta_ * log_ratios_S, group, standardises_);
  };
  return make_method({.identity = {{"method", "rloo"}, {"use of a reference", beta_ > 0}},
                      .needs_reference = beta_ > 0,
                      .penalises_rewards = true,
                      .advantages = advantages,
                      .objective = [this](const GroupBatch& batch) { return rloo_loss(clipping_, batch); }},
                     groups_, online_, job);
}

}  // namespace burnish
