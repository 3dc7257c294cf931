#pragma once

#include <memory>
#include <optional>

#include "method/online/rollout_maker.h"
#include "method/rewards/rewards.h"
#include "train/method.h"

namespace burnish {

/// What the methods share that sample their own examples: the prompts, the rollouts with any rewards, and their log.
class OnlineMethod : public Method {
 public:
  void load_code(const Invocation& call) final;
  [[nodiscard]] RowSource row_source() const final;
  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const override;
  std::vector<Json> take_samples() final;
  [[nodiscard]] Json state() const override;
  void restore(const Json& saved) override;
  [[nodiscard]] std::unique_ptr<OpenLoop> open_loop(Trainer& trainer, const Job& job) final;

  // The parts of `roll_out`, for the open loop.

  [[nodiscard]] const RolloutMaker& maker() const { return *maker_; }
  /// The key of this step's draws.
  [[nodiscard]] RandomKey sampling_key(const Executor& run) const;
  [[nodiscard]] bool has_rewards() const { return rewards_ != nullptr; }
  [[nodiscard]] Rewards& rewards() const { return *rewards_; }
  [[nodiscard]] Batch batch_of(Examples examples) const {
    return {.examples = examples, .temperature = online_.sampling.temperature, .by_prompt = true};
  }

  /// Which advantages a method can take from its caller.
  enum class Advantages { none, per_rollout, per_token };
  [[nodiscard]] virtual Advantages takes_advantages() const { return Advantages::none; }
  /// Has the next step take these rather than sample. Throws InputError, and changes nothing, unless they form groups
  /// or have their advantages.
  void supply(std::vector<Trajectory> trajectories, RewardTable rewards, bool have_advantages);

  [[nodiscard]] int64_t group_size(const Executor& run) const {
    return run.context().trains ? group_size_ : evaluation_group_size_;
  }
  /// How many steps the present trajectories are still good for.
  [[nodiscard]] int64_t steps_left() const { return steps_left_; }

 protected:
  [[nodiscard]] static Traits online_traits(double learning_rate, const char* main_metric);
  void prepare_sampling(Job& job);
  /// Does that, and adds the reward models and the reference to the job.
  void prepare_rollouts(Job& job, bool needs_reference, int64_t group_size, int64_t evaluation_group_size);
  void fit_into(const DecoderConfig& config) { maker_->fit_into(config); }

  [[nodiscard]] bool needs_rollouts(const Executor& run) const { return steps_left_ == 0 || !run.context().trains; }
  /// Fills `trajectories_` with a group for each prompt, or with those that were supplied. Returns their rewards.
  /// Up to `resamplings` times, groups whose rewards are all equal make way for those of other rows.
  const RewardTable& roll_out(Executor& run, Examples prompts, int64_t resamplings = 0);
  /// Of all the trajectories that are not masked.
  [[nodiscard]] Scores score(Executor& run, ModelId model) const;
  void set_log_probs(PerToken field, const Scores& scores);
  /// Gives them the reference's log-probs, and warns when their own stay below those.
  void score_with_reference(Executor& run);
  /// One of that many parts of the trajectories, which a key shuffles first.
  [[nodiscard]] std::vector<Trajectory> mini_batch(const Executor& run, int64_t index, int64_t parts,
                                                   std::optional<RandomKey> key = std::nullopt) const;
  /// The objective gets one sequence for each trajectory.
  Metrics forward_backward(Executor& run, Trajectories part, const Objective& objective,
                           ModelId model = ModelId::policy);
  /// Keeps some of `trajectories_` for the log of completions.
  void note_completions();
  [[nodiscard]] Metrics length_metrics() const;
  /// Adds what there is to report of new rollouts to the step's metrics.
  StepResult end_step(const Metrics& metrics);

  OnlineOptions online_;
  const Job* job_ = nullptr;
  std::optional<ModelId> reference_;
  int64_t steps_per_batch_ = 1;
  int64_t prompts_per_batch_ = 1;
  int64_t episodes_ = 0;
  std::vector<Trajectory> trajectories_;
  /// Their rewards, until the first step on them ends.
  std::optional<RewardTable> new_rewards_;
  /// Whether their advantages came with them.
  bool have_advantages_ = false;

 private:
  /// Adds to `trajectories_` and their rewards.
  void sample_and_score(Executor& run, Examples prompts, RandomKey key);
  /// Returns the share of the groups that it has replaced.
  double resample(Executor& run, int64_t times);
  void note_rollouts();

  int64_t group_size_ = 1;
  int64_t evaluation_group_size_ = 1;
  /// Clones share these.
  std::shared_ptr<PythonHosts> python_;
  std::shared_ptr<Toolbox> toolbox_;
  std::shared_ptr<RolloutMaker> maker_;
  std::shared_ptr<Rewards> rewards_;
  /// What else there is to report of new rollouts.
  Metrics of_sampling_;
  int64_t steps_left_ = 0;
  std::string idle_cause_;
  std::vector<Json> samples_;
  int64_t negative_batches_ = 0;
  bool has_warned_of_no_reward_ = false;
  bool has_warned_of_weights_ = false;
};

}  // namespace burnish
