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
  bool resamples = false;
  int64_t resamplings = 3;

  void declare(OptionTable& table);
};

/// What GRPO and RLOO share: they sample a group of completions for each prompt, and may take several steps on them.
class GroupMethod : public OnlineMethod {
 public:
  [[nodiscard]] StepOptions settle_steps(StepOptions steps) final;
  [[nodiscard]] Json state() const final;
  void restore(const Json& saved) final;

 protected:
  /// Returns the method's identity.
  Json prepare_groups(Job& job, const char* name, bool needs_reference);
  /// `roll_out`, with truncated completions masked, and with the log-probs that the steps on them need.
  const RewardTable& roll_out_groups(Executor& run, Examples prompts);
  /// Returns the statistics of the rewards.
  Metrics set_advantages(const GroupAdvantages& found);
  /// The part of those that needs no groups.
  [[nodiscard]] Metrics reward_metrics() const;
  /// The trajectories of this step, and what its loss knows of them.
  [[nodiscard]] std::pair<std::vector<Trajectory>, GroupBatch> next_part(const Executor& run) const;

  GroupOptions groups_;

 private:
  [[nodiscard]] int64_t parts_of(int64_t batch, int64_t step, const char* batch_name, const char* step_name) const;

  /// Into how many steps a batch of rollouts is cut.
  int64_t parts_ = 1;
};

}  // namespace burnish
