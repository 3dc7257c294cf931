#pragma once

#include "method/online/options.h"
#include "method/rewards/rewards.h"
#include "sampler/sampler.h"
#include "train/method.h"

namespace burnish {

/// A method that samples its own examples: it rolls out a batch of prompts, has the rollouts judged, and then learns
/// from them for one step or several.
class OnlineMethod : public Method {
 public:
  [[nodiscard]] std::vector<const ModelSpec*> other_models() const override { return rewards_.models(); }
  void list_calls(Examples prompts, DryRun& dry_run) const final;
  void load(const ExecutionPlan& plan, const Policy& policy) override { rewards_.load(plan, policy); }
  StepResult learn(const StepContext& context) final;
  void stand_at(int64_t steps_done, int64_t total_steps) final { context_ = {steps_done, total_steps}; }
  Metrics evaluate(Engine& engine, const Dataset& rows) final;
  std::vector<Json> take_samples() final;
  void save(const Path& folder, bool resumable) const override;
  void restore(const Path& checkpoint) override;

  // The parts of `learn`, for a loop of the user's own.

  /// The prompt of a row. Throws InputError when it cannot be used.
  [[nodiscard]] Example prompt_of(const Json& row) const;
  /// The key of the draws for the step after `steps_done`.
  [[nodiscard]] RandomKey key_after(int64_t steps_done) const { return key_.with("rollouts").with(steps_done + 1); }
  std::vector<Rollout> roll_out(Engine& engine, Examples prompts, size_t samples, RandomKey key);
  /// The rollout with a completion from elsewhere. Throws InputError when the models cannot read it.
  [[nodiscard]] Rollout adopt(Example prompt, const std::vector<TokenId>& completion) const;
  [[nodiscard]] Rewards& rewards() { return rewards_; }
  /// Makes them what the next steps learn from. Throws InputError, and changes nothing, when they do not form groups.
  void accept(Engine& engine, std::vector<Rollout> rollouts, const RewardTable& reward_table);

  [[nodiscard]] size_t group_size() const { return group_size_; }
  [[nodiscard]] int64_t steps_left() const { return steps_left_; }

 protected:
  OnlineMethod(const OnlineOptions& options, Job& job, bool needs_reference, size_t group_size,
               size_t evaluation_group_size);

  /// Works out what `study` needs of new rollouts, and returns their metrics.
  virtual Metrics prepare(Engine& engine, std::vector<Rollout> rollouts, const RewardTable& reward_table) = 0;
  /// The updates of one of the steps on them, which count from 0.
  virtual Metrics study(const StepContext& context, int64_t index) = 0;
  /// The metrics of both, for rollouts that nothing is learned from.
  virtual Metrics assess(Engine& engine, std::vector<Rollout> rollouts, const RewardTable& reward_table) = 0;
  /// What those would have the engines do with these rollouts, for an average step.
  virtual void list_study_calls(Examples rollouts, DryRun& dry_run) const = 0;
  /// What a checkpoint must have of the method, and the way back.
  [[nodiscard]] virtual Json state() const = 0;
  virtual void restore_state(const Json& state) = 0;

  [[nodiscard]] Batch batch_of(Examples examples) const {
    return {.examples = examples, .temperature = sampling_.temperature, .by_prompt = true};
  }
  /// Keeps completions within the positions of a model that has to read them.
  void fit_into(const DecoderConfig& config);
  /// Takes the mean log-ratio to the reference of each new batch, and warns when that stays negative.
  void watch_divergence(double mean);

  const OnlineOptions& options_;
  const Job& job_;
  RandomKey key_;
  Sampling sampling_;
  int64_t steps_per_batch_ = 1;
  int64_t episodes_ = 0;

 private:
  [[nodiscard]] Rollout make_rollout(Example prompt, Completion completion) const;

  size_t group_size_;
  size_t evaluation_group_size_;
  std::vector<DecoderConfig> readers_;
  Rewards rewards_;
  bool leads_;
  int64_t steps_left_ = 0;
  int sampler_halvings_ = 0;
  RewardContext context_;
  /// Of the rollouts that were accepted last, until a step reports it.
  StepResult news_;
  std::string idle_cause_;
  std::vector<Json> samples_;
  int64_t negative_batches_ = 0;
  bool has_warned_of_no_reward_ = false;
};

}  // namespace burnish
