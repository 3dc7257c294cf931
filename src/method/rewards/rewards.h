#pragma once

#include "method/agents/toolbox.h"
#include "method/rewards/source.h"

namespace burnish {

/// All the rewards of some rollouts.
struct RewardTable {
  /// One reward of weight 1.
  static RewardTable of(const std::vector<double>& rewards);

  /// The weighted sums; NaN where no reward applies.
  [[nodiscard]] Tensor totals_S() const;
  /// TRL's statistics of each reward.
  [[nodiscard]] Metrics metrics() const;
  /// The part of a rollout's line in the log of completions.
  [[nodiscard]] Json fields_of(int64_t rollout) const;

  /// Adds the rollouts of another table. Of the numbers that both have logged, its own stay.
  void append(const RewardTable& more);
  /// Leaves these rollouts, in this order.
  void keep(const std::vector<int64_t>& rollouts);

  /// A column for each kind, in fp64.
  Tensor rewards_SX;
  Tensor weights_X;
  std::vector<std::string> names;
  /// What the rewards asked to have logged. See RewardColumn.
  Metrics logged;
  Json columns = Json::object();
};

/// A job's rewards: its reward model, then its reward_funcs, and then those of its environments.
class Rewards {
 public:
  /// Adds the reward models to the job. `environments` is null when the job has none.
  Rewards(const RewardSetup& setup, PythonHosts& hosts, const Toolbox* environments);

  [[nodiscard]] bool empty() const { return sources_.empty(); }

  RewardTable score(Executor& run, Trajectories rollouts);

 private:
  std::vector<std::unique_ptr<RewardSource>> sources_;
  std::vector<double> weights_;
};

}  // namespace burnish
