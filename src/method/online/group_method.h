#pragma once

#include "method/online/online_method.h"
#include "objective/advantages.h"
#include "objective/group_batch.h"

namespace burnish {

/// How a method that compares the completions of one prompt cuts its rollouts into steps.
struct GroupOptions {
  int64_t size = 8;
  std::optional<int64_t> evaluation_size;
  std::optional<int64_t> batch;
  std::optional<int64_t> micro_steps;
  int64_t iterations = 1;
  bool masks_truncated = false;

  void declare(OptionTable& table);
};

/// What sets GRPO and RLOO apart.
struct GroupRecipe {
  Json identity;
  bool needs_reference = false;
  /// Whether the advantages take each completion's log-ratio to the reference. Otherwise the loss does.
  bool penalises_rewards = false;
  /// `log_ratios_S` is 0 unless it does.
  std::function<GroupAdvantages(const RewardTable& reward_table, const Tensor& log_ratios_S, int64_t group)> advantages;
  std::function<Objective(const GroupBatch& batch)> objective;
};

std::unique_ptr<Method> make_method(GroupRecipe recipe, const GroupOptions& groups, const OnlineOptions& online,
                                    Job& job);

}  // namespace burnish
