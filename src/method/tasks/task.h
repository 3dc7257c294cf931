#pragma once

#include <memory>

#include "method/online/rollout_maker.h"
#include "method/rewards/rewards.h"

namespace burnish {

/// What a model made of one row of a task.
struct JudgedRow {
  int64_t line = 0;
  /// The row, with its "prompt".
  Json fields;
  /// The mean reward of its samples, and then that of each kind and each pass@k. NaN where none applies.
  Metrics scores;
  /// Each has its "completion", whether it has "ended", and its rewards.
  Json samples = Json::array();

  [[nodiscard]] double score() const { return scores.begin()->second; }
};

/// The mean of each score over the rows that have it.
Metrics mean_scores(std::span<const JudgedRow> rows);

/// Prompts that the policy answers, and rewards that judge the answers. As a method, it only evaluates.
class Task final : public Method {
 public:
  Task() { options_.sampling.max_new_tokens = 256; }

  [[nodiscard]] std::unique_ptr<Method> clone() const override { return std::make_unique<Task>(*this); }
  [[nodiscard]] Traits traits() const override { return {.takes_encoder = true, .is_online = true}; }
  [[nodiscard]] RowSource row_source() const override { return {options_.data.splits, options_.data.max_length}; }

  void declare(OptionTable& table) override;
  /// Also checks the options, which must be in that command's table. It must outlive the task.
  void load_code(const Invocation& call) override;
  [[nodiscard]] PromptDataOptions& data() { return options_.data; }
  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const override;
  Json prepare(Job& job) override;

  /// Every policy, and every evaluation of one, gets the same draws for the same row.
  [[nodiscard]] std::vector<JudgedRow> judge(Executor& run, Examples prompts) const;
  /// The rows' mean scores, with "task_" before their names.
  StepResult step(Executor& run, Examples prompts) override;

 private:
  void settle();
  [[nodiscard]] JudgedRow judged(Trajectories all, const RewardTable& rewards, int64_t first) const;

  OnlineOptions options_;
  std::optional<double> temperature_;
  std::optional<int64_t> samples_;
  std::vector<double> pass_at_;
  double pass_threshold_ = 1;

  const Invocation* call_ = nullptr;
  const Job* job_ = nullptr;
  /// Clones share these.
  std::shared_ptr<PythonHosts> python_;
  std::shared_ptr<Toolbox> toolbox_;
  std::shared_ptr<RolloutMaker> maker_;
  std::shared_ptr<Rewards> rewards_;
};

}  // namespace burnish
