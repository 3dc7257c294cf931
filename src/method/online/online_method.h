#pragma once

#include <memory>
#include <optional>

#include "method/online/options.h"
#include "method/rewards/rewards.h"
#include "train/method.h"

namespace burnish {

/// What the methods share that sample their own examples: the prompts, the rollouts with any rewards, and their log.
class OnlineMethod : public Method {
 public:
  [[nodiscard]] RowSource row_source() const final;
  [[nodiscard]] Splits load_data(const Formatter& formatter, const DataRequest& request) const override {
    return load_prompt_data(online_.data, formatter, request);
  }
  std::vector<Json> take_samples() final;
  [[nodiscard]] Json state() const override;
  void restore(const Json& saved) override;
  void run_open_loop(Trainer& trainer) final;

  // The parts of `roll_out`, for the open loop.

  /// The prompt of a row. Throws InputError when it cannot be used.
  [[nodiscard]] Example prompt_of(const Json& row) const;
  /// The key of this step's draws.
  [[nodiscard]] RandomKey sampling_key(const Executor& run) const;
  [[nodiscard]] std::vector<Trajectory> sample(Executor& run, Examples prompts, size_t samples, RandomKey key) const;
  /// The trajectory with a completion from elsewhere. Throws InputError when the models cannot read it.
  [[nodiscard]] Trajectory trajectory_of(Example prompt, const std::vector<TokenId>& completion) const;
  [[nodiscard]] Rewards& rewards() const { return *rewards_; }
  /// Has the next step take these rather than sample. Throws InputError, and changes nothing, unless they form groups.
  void supply(std::vector<Trajectory> trajectories, RewardTable rewards);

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
  /// Keeps completions within the positions of a model that has to read them.
  void fit_into(const DecoderConfig& config);

  [[nodiscard]] bool needs_rollouts(const Executor& run) const { return steps_left_ == 0 || !run.context().trains; }
  /// Fills `trajectories_` with a group for each prompt, or with those that were supplied. Returns their rewards.
  const RewardTable& roll_out(Executor& run, Examples prompts);
  /// Of all the trajectories that are not masked.
  [[nodiscard]] Scores score(Executor& run, ModelId model) const;
  void set_log_probs(PerToken field, const Scores& scores);
  /// Gives them the reference's log-probs, and warns when their own stay below those.
  void score_with_reference(Executor& run);
  /// One of that many parts of the trajectories, which a key shuffles first.
  [[nodiscard]] std::vector<Trajectory> mini_batch(const Executor& run, int64_t index, int64_t parts,
                                                   std::optional<RandomKey> key = std::nullopt) const;
  [[nodiscard]] Batch batch_of(Examples examples) const {
    return {.examples = examples, .temperature = online_.sampling.temperature, .by_prompt = true};
  }
  Metrics forward_backward(Executor& run, Trajectories part, const Objective& objective,
                           ModelId model = ModelId::policy) const;
  /// Keeps some of `trajectories_` for the log of completions.
  void note_completions();
  [[nodiscard]] Metrics length_metrics() const;
  /// Adds what there is to report of new rollouts to the step's metrics.
  StepResult end_step(const Metrics& metrics);

  OnlineOptions online_;
  const Job* job_ = nullptr;
  std::optional<ModelId> reference_;
  int64_t steps_per_batch_ = 1;
  int64_t episodes_ = 0;
  std::vector<Trajectory> trajectories_;
  /// Their rewards, until the first step on them ends.
  std::optional<RewardTable> new_rewards_;

 private:
  [[nodiscard]] std::string text_of(const Trajectory& trajectory) const;
  void note_rollouts();

  int64_t group_size_ = 1;
  int64_t evaluation_group_size_ = 1;
  /// Of the models that read the trajectories' tokens, the policy first.
  std::vector<DecoderConfig> readers_;
  /// Clones share them, and their worker process.
  std::shared_ptr<Rewards> rewards_;
  int64_t steps_left_ = 0;
  std::string idle_cause_;
  std::vector<Json> samples_;
  int64_t negative_batches_ = 0;
  bool has_warned_of_no_reward_ = false;
};

}  // namespace burnish
