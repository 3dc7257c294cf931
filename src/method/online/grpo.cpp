#include "method/online/grpo.h"

namespace burnish {

void Grpo::declare_method(OptionTable& table) {
  table.section("Loss");
  loss_.declare(table);
  using enum RewardScale;
  table.choice("scale_rewards", scale_,
               {{"group", group}, {"batch", batch}, {"none", none}, {"true", group}, {"false", none}},
               "Whose standard deviation divides a reward's distance from its group's mean.");
  table.choice("multi_objective_aggregation", decouples_, {{"sum_then_normalize", false}, {"normalize_then_sum", true}},
               "Whether several rewards are added before or after they are standardised.");
  table.refuse("entropy_coef", {"0"}, "Hold the policy near its start with beta.");
  table.refuse("use_adaptive_entropy", {"false"}, "Hold the policy near its start with beta.");
  for (const char* name : {"entropy_coef_delta", "entropy_coef_max", "entropy_coef_min", "entropy_target",
                           "max_tool_calling_iterations"}) {
    table.without_effect(name);
  }
  groups_.declare(table);
  online_.sampling = {.max_new_tokens = 512, .temperature = 1};
  online_.declare(table, "max_completion_length");
}

void Grpo::check(const Invocation& call, TrainingOptions& options) {
  online_.settle(call, options);
  call.warn_without_effect(loss_.unread(), "this loss does not read it");
  if (decouples_) call.warn_without_effect({"scale_rewards"}, "multi_objective_aggregation is normalize_then_sum");
}

std::unique_ptr<Method> Grpo::method_for(Job& job) const {
  const auto advantages = [this](const RewardTable& reward_table, const Tensor& /*log_ratios_S*/, int64_t group) {
    return decouples_ ? decoupled_advantages(reward_table.rewards_SX, reward_table.weights_X, group)
                      : group_advantages(reward_table.totals_S(), group, scale_);
  };
  return make_method(
      {.identity = {{"method", "grpo"}, {"use of a reference", loss_.beta > 0}},
       .needs_reference = loss_.beta > 0,
       .advantages = advantages,
       .objective =
           [this](const GroupBatch& batch) { return grpo_loss(loss_, batch, online_.sampling.max_new_tokens); }},
      groups_, online_, job);
}

}  // namespace burnish
