#include "objective/ppo.h"

#include <utility>

#include <fmt/format.h>

#include "method/methods.h"
#include "method/online/online_method.h"
#include "objective/entropy_bonus.h"
#include "objective/reward_control.h"
#include "objective/statistics.h"

namespace burnish {
namespace {

/// A model of its own that estimates the value of each of the policy's tokens. It is tuned as the policy is: with an
/// adapter or in full.
ModelSpec find_value_model(const std::string& name, const Job& job) {
  TuningOptions tuning = job.options.tuning;
  tuning.use_peft = job.model_spec.tuning.lora.has_value();
  tuning.value_head = false;
  tuning.balance_weight.reset();
  if (job.model_spec.files.least_vocabulary == 0) tuning.tokens.clear();
  ModelSpec model(find_companion({.name = name}, job), &tuning, Head::score);
  if (model.config.quantized && model.tuning.trains && !model.tuning.lora) {
    throw InputError(fmt::format("the value model was saved in {}, and quantised weights cannot be trained.",
                                 model.config.quantized.name()),
                     "Pass --use_peft to train adapters on both models.");
  }
  check_reads_alike(model, "the value model", job);
  return model;
}

/// Proximal policy optimisation, with the options of TRL's last PPO and of its first.
class Ppo final : public OnlineMethod {
 public:
  [[nodiscard]] std::unique_ptr<Method> clone() const override { return std::make_unique<Ppo>(*this); }
  [[nodiscard]] Traits traits() const override {
    Traits own = online_traits(3e-6, "objective/scores");
    own.has_own_batch_size = true;
    return own;
  }
  void declare(OptionTable& table) override;
  void check(const Invocation& call, TrainingOptions& options) override;

  Json prepare(Job& job) override {
    prepare_rollouts(job, /*needs_reference=*/true, 1, 1);
    if (value_model_name_.empty()) return {{"method", "ppo"}, {"value model", "a head on the policy"}};
    value_model_ = job.add({OtherModel::Role::value, find_value_model(value_model_name_, job)});
    const ModelSpec& added = job.other_models.back().spec;
    fit_into(added.config);
    return {{"method", "ppo"}, {"value model", added.fingerprint()}};
  }

  [[nodiscard]] StepOptions settle_steps(StepOptions steps) override {
    if (total_episodes_) steps.max_steps = (*total_episodes_ + steps.batch_size - 1) / steps.batch_size;
    prompts_per_batch_ = steps.batch_size;
    return steps;
  }

  StepResult step(Executor& run, Examples prompts) override {
    const bool trains = run.context().trains;
    const Tensor scores_S = scores_of(roll_out(run, prompts));
    if (trains) scale_.observe(scores_S);
    const Metrics of_rewards = estimate_advantages(run, scores_S);
    kl_.observe(*of_rewards.find("objective/kl"), std::ssize(trajectories_));
    StepResult result = end_step((trains ? train_epochs(run) : both_losses(run, trajectories_)) + of_rewards);
    result.totals = {{"episode", static_cast<double>(episodes_)}};
    return result;
  }

  [[nodiscard]] Json state() const override {
    Json saved = OnlineMethod::state();
    saved["method"] = {{"kl_coef", kl_.weight},
                       {"score_count", scale_.count},
                       {"score_mean", scale_.mean},
                       {"score_squares", scale_.squares}};
    return saved;
  }

  void restore(const Json& saved) override {
    OnlineMethod::restore(saved);
    const Json& own = saved.at("method");
    if (kl_.adapts) kl_.weight = own.at("kl_coef");
    scale_.count = own.at("score_count");
    scale_.mean = own.at("score_mean");
    scale_.squares = own.at("score_squares");
  }

 private:
  /// A rollout that no reward applies to gets the mean of the others.
  [[nodiscard]] Tensor scores_of(const RewardTable& rewards) const {
    const Tensor rewards_S = rewards.totals_S();
    std::vector<double> penalties;
    penalties.reserve(trajectories_.size());
    for (const Trajectory& trajectory : trajectories_)
      penalties.push_back(trajectory.ended ? 0 : missing_eos_penalty_.value_or(0));
    return at::where(rewards_S.isnan(), rewards_S.nanmean().nan_to_num(0.0), rewards_S) -
           at::tensor(penalties, at::kDouble);
  }

  Metrics estimate_advantages(Executor& run, const Tensor& scores_S) {
    const Scores policy = score(run, ModelId::policy);
    set_log_probs(&Trajectory::log_probs, policy);
    const Tensor values_N = (value_model_ ? score(run, *value_model_) : policy)[Score::value];
    score_with_reference(run);
    const Tensor kl_N = loss_.kl_N(policy[Score::log_prob], column_N(trajectories_, &Trajectory::reference_log_probs));
    set_ppo_advantages(trajectories_, loss_, policy.lengths_S().to(at::kLong), values_N, kl_.weight * kl_N,
                       scale_.apply(scores_S));

    const double kl = average(policy.sum(kl_N));
    return {{"objective/scores", average(scores_S)},
            {"objective/kl", kl},
            {"objective/kl_coef", kl_.weight},
            {"objective/entropy", -average(policy.sum(Score::log_prob))},
            {"objective/non_score_reward", -kl_.weight * kl},
            {"objective/rlhf_reward", average(scores_S) - kl_.weight * kl},
            {"val/num_eos_tokens", static_cast<double>(std::ranges::count(trajectories_, true, &Trajectory::ended))}};
  }

  Metrics train_epochs(Executor& run) {
    const int64_t parts = std::min(mini_batches_, std::ssize(trajectories_));
    const RandomKey key = RandomKey(job_->options.seed).with("mini-batches").with(run.context().steps_done + 1);
    MeanMetrics means;
    int64_t updates = 0;
    run.repeat(epochs_ * parts, [&](int64_t index) {
      const std::vector<Trajectory> part = mini_batch(run, index % parts, parts, key.with(index / parts));
      const Metrics metrics = both_losses(run, part);
      run.step();
      means.add(metrics);
      ++updates;
      const bool has_moved_far = *metrics.find("policy/policykl") > 1.5 * target_kl_;
      return !(stops_early_ && has_moved_far);
    });
    return means.means() + Metrics{{"policy/updates", static_cast<double>(updates)}};
  }

  Metrics both_losses(Executor& run, Trajectories part) {
    const Objective loss = (value_model_ ? ppo_policy_loss : ppo_loss)(loss_, part, online_.importance);
    Metrics of_policy = forward_backward(run, part, with_entropy_bonus(loss, online_.entropy_weight));
    if (!value_model_) return of_policy;
    return of_policy + forward_backward(run, part, ppo_value_loss(loss_, part), *value_model_);
  }

  void settle_batches(const Invocation& call, StepOptions& steps);

  PpoOptions loss_;
  KlControl kl_;
  ScoreScale scale_;
  std::optional<double> missing_eos_penalty_;
  std::string sft_model_;
  std::string value_model_name_;
  std::optional<ModelId> value_model_;
  std::optional<int64_t> rollouts_;
  int64_t epochs_ = 4;
  int64_t mini_batches_ = 1;
  std::optional<int64_t> mini_batch_;
  std::optional<int64_t> total_episodes_;
  bool stops_early_ = false;
  double target_kl_ = 1;
};

void Ppo::declare(OptionTable& table) {
  constexpr double most = 1'000'000'000;
  table.option("sft_model_path", sft_model_,
               "The policy to start from. model_name_or_path then only gives the tokenizer.");
  table
      .option("value_model_name_or_path", value_model_name_,
              "A language or reward model to train as the value model. Without it, the policy gets a value head.")
      .alias("value_model_path");
  table.section("Loss");
  loss_.declare(table);
  kl_.declare(table);
  scale_.declare(table);
  table.option("missing_eos_penalty", missing_eos_penalty_,
               "Taken off the score of a completion that did not stop by itself.");
  table.section("Steps");
  table
      .option("batch_size", rollouts_,
              "The rollouts of a step for each replica, in place of per_device_train_batch_size x "
              "gradient_accumulation_steps.")
      .at_least(1)
      .at_most(most);
  table.option("num_ppo_epochs", epochs_, "The passes over a step's rollouts.")
      .alias("ppo_epochs")
      .at_least(1)
      .at_most(most);
  table.option("num_mini_batches", mini_batches_, "The updates of each pass.").at_least(1).at_most(most);
  table
      .option("mini_batch_size", mini_batch_,
              "Times gradient_accumulation_steps, the rollouts of an update for each replica, in place of that.")
      .at_least(1)
      .at_most(most);
  table.option("total_episodes", total_episodes_, "The rollouts of the whole job, in place of max_steps.").at_least(1);
  table.option("early_stopping", stops_early_,
               "End a step's updates once the policy has moved by more than 1.5 target_kl.");
  table.option("target_kl", target_kl_, "As the mean fall in a sampled token's log-prob.").above(0);
  for (const char* name :
       {"batched_gen", "exp_name", "forward_batch_size", "local_rollout_forward_batch_size", "model_adapter_name",
        "num_sample_generations", "optimize_cuda_cache", "optimize_device_cache", "tracker_project_name"}) {
    table.without_effect(name);
  }
  // TRL's saved configs hold these, but its trainer worked them out anew.
  for (const char* name :
       {"local_batch_size", "local_mini_batch_size", "micro_batch_size", "num_total_batches", "world_size"}) {
    table.without_effect(name);
  }
  table.refuse("stop_token", {"eos"}, "A completion always stops at EOS. Name other tokens with --stop_token_ids.");
  table.refuse("ref_adapter_name", {}, "Name that adapter's folder with --ref_model_name_or_path.");
  table.refuse("ratio_threshold", {}, "Use --early_stopping.");
  online_.sampling = {.max_new_tokens = 53, .temperature = 0.7};
  online_.rewards.passes_bare_text = false;
  online_.declare(table, "response_length");
}

void Ppo::check(const Invocation& call, TrainingOptions& options) {
  settle_batches(call, options.steps);
  online_.settle(call, options);
  options.tuning.value_head = value_model_name_.empty();
  if (!sft_model_.empty()) {
    const std::string named = std::exchange(options.model.name, sft_model_);
    if (options.model.tokenizer.empty()) options.model.tokenizer = named;
  }
  if (!kl_.adapts) call.warn_without_effect({"target", "horizon"}, "adap_kl_ctrl is off");
  if (!stops_early_) call.warn_without_effect({"target_kl"}, "early_stopping is off");
  if (!scale_.scales) call.warn_without_effect({"use_score_norm"}, "use_score_scaling is off");
  if (total_episodes_) call.warn_without_effect({"max_steps", "num_train_epochs"}, "total_episodes is set");
}

/// Leaves a replica's rollouts of a step in `steps`.
void Ppo::settle_batches(const Invocation& call, StepOptions& steps) {
  const auto not_both = [&](const char* one, const char* other) {
    if (!call.table.given(one) || !call.table.given(other)) return;
    throw InputError(fmt::format("{} and {} are both set.", one, other), "Leave one of them out.");
  };
  not_both("batch_size", "per_device_train_batch_size");
  not_both("mini_batch_size", "num_mini_batches");
  const int64_t rollouts = rollouts_.value_or(steps.rows_per_step());
  if (mini_batch_) {
    const int64_t update = *mini_batch_ * steps.accumulation;
    if (rollouts % update != 0) {
      throw InputError(fmt::format("a replica has {} rollouts in a step, which is no multiple of mini_batch_size x "
                                   "gradient_accumulation_steps, {}.",
                                   rollouts, update),
                       "Change --batch_size or --mini_batch_size.");
    }
    mini_batches_ = rollouts / update;
  } else if (rollouts_ && steps.accumulation > 1) {
    call.warn_without_effect({"gradient_accumulation_steps"}, "batch_size is set, and mini_batch_size is not");
  }
  steps.batch_size = rollouts;
  steps.accumulation = 1;
}

}  // namespace

std::unique_ptr<Method> make_ppo() { return std::make_unique<Ppo>(); }

}  // namespace burnish
