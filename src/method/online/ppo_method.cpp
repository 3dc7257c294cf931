#include "method/online/ppo_method.h"

#include "method/online/value_model.h"
#include "objective/statistics.h"

namespace burnish {
namespace {

class PpoMethod final : public OnlineMethod {
 public:
  PpoMethod(const PpoSettings& settings, const OnlineOptions& online, Job& job)
      : OnlineMethod(online, job, /*needs_reference=*/true, 1, 1),
        settings_(settings),
        kl_(settings.kl),
        scale_(settings.scores) {
    if (!settings.value_model.empty()) fit_into(critic_.emplace(settings.value_model, job).model_spec().config);
    identity = {{"method", "ppo"},
                {"value model", critic_ ? critic_->model_spec().fingerprint() : "a head on the policy"}};
  }

  [[nodiscard]] std::vector<const ModelSpec*> other_models() const override {
    std::vector<const ModelSpec*> models = OnlineMethod::other_models();
    if (critic_) models.push_back(&critic_->model_spec());
    return models;
  }

  [[nodiscard]] StepOptions settle_steps(StepOptions steps) override {
    if (settings_.total_episodes)
      steps.max_steps = (*settings_.total_episodes + steps.batch_size - 1) / steps.batch_size;
    return steps;
  }

  void load(const ExecutionPlan& plan, const Policy& policy) override {
    OnlineMethod::load(plan, policy);
    if (critic_) critic_->load(plan, policy);
  }

  [[nodiscard]] Engine* second_engine() override { return critic_ ? &critic_->engine() : nullptr; }
  [[nodiscard]] std::string headline() const override { return "objective/scores"; }
  [[nodiscard]] Metrics standing() const override { return {{"episode", static_cast<double>(episodes_)}}; }

  void save(const Path& folder, bool resumable) const override {
    OnlineMethod::save(folder, resumable);
    if (critic_) critic_->save(folder, resumable);
  }

  void restore(const Path& checkpoint) override {
    OnlineMethod::restore(checkpoint);
    if (critic_) critic_->restore(checkpoint);
  }

 private:
  struct Estimate {
    PpoBatch batch;
    Metrics metrics;
    /// The mean log-ratio of a token to the reference.
    double lead = 0;
  };

  Metrics prepare(Engine& engine, std::vector<Rollout> rollouts, const RewardTable& reward_table) override {
    rollouts_ = std::move(rollouts);
    const Tensor scores_S = scores_of(rollouts_, reward_table);
    scale_.observe(scores_S);
    const auto [batch, metrics, lead] = estimate(engine, rollouts_, scores_S);
    batch_ = batch;
    kl_.observe(*metrics.find("objective/kl"), std::ssize(rollouts_));
    watch_divergence(lead);
    return metrics;
  }

  Metrics study(const StepContext& context, int64_t /*index*/) override {
    const std::vector<const Example*> all = examples_of(rollouts_);
    const StepCounts counts = Batch{all}.counts();
    const int64_t parts = std::min(settings_.mini_batches, std::ssize(all));
    MeanMetrics means;
    int64_t updates = 0;
    for (bool stops = false; updates < settings_.epochs * parts && !stops; ++updates) {
      const std::vector<int64_t> order =
          key_.with("mini-batches").with(context.step).with(updates / parts).permutation(std::ssize(all));
      const auto start = [&](int64_t part) { return order.begin() + std::ssize(all) * part / parts; };
      const std::vector<int64_t> chosen(start(updates % parts), start(updates % parts + 1));
      std::vector<const Example*> examples(chosen.size());
      std::ranges::transform(chosen, examples.begin(), [&](int64_t i) { return all[i]; });
      const PpoBatch batch = batch_.at(counts.places_N(at::tensor(chosen, at::kLong)));
      const Metrics metrics = context.update(examples, [&] {
        return both_losses(context.engine, batch, [&](Engine& engine, const Objective& objective) {
          return engine.forward_backward(batch_of(examples), objective);
        });
      });
      means.add(metrics);
      stops = settings_.stops_early && *metrics.find("policy/policykl") > 1.5 * settings_.target_kl;
    }
    return means.means() + Metrics{{"policy/updates", static_cast<double>(updates)}};
  }

  Metrics assess(Engine& engine, std::vector<Rollout> rollouts, const RewardTable& reward_table) override {
    const Estimate found = estimate(engine, rollouts, scores_of(rollouts, reward_table));
    const std::vector<const Example*> examples = examples_of(rollouts);
    const auto evaluate = [&](Engine& each, const Objective& objective) {
      return each.evaluate(batch_of(examples), objective);
    };
    return both_losses(engine, found.batch, evaluate) + found.metrics;
  }

  void list_study_calls(Examples rollouts, DryRun& dry_run) const override {
    const size_t parts = dry_run.learns() ? std::min<size_t>(settings_.mini_batches, rollouts.size()) : 1;
    const auto updates = static_cast<double>(dry_run.learns() ? settings_.epochs * parts : 1);
    for (const ModelSpec* model : {&dry_run.policy(), critic_ ? &critic_->model_spec() : nullptr}) {
      if (model == nullptr) continue;
      dry_run.score(*model, batch_of(rollouts));
      dry_run.train(*model, batch_of(rollouts.first((rollouts.size() + parts - 1) / parts)), Objective::Form::separable,
                    updates);
    }
  }

  Metrics both_losses(Engine& engine, const PpoBatch& batch,
                      const std::function<Metrics(Engine&, const Objective&)>& run) {
    if (!critic_) return run(engine, ppo_loss(settings_.loss, batch));
    const Metrics of_policy = run(engine, ppo_policy_loss(settings_.loss, batch));
    return of_policy + run(critic_->engine(), ppo_value_loss(settings_.loss, batch));
  }

  /// A rollout that no reward applies to gets the mean of the others.
  [[nodiscard]] Tensor scores_of(Rollouts rollouts, const RewardTable& reward_table) const {
    const Tensor rewards_S = reward_table.totals_S();
    std::vector<double> penalties;
    for (const Rollout& rollout : rollouts)
      penalties.push_back(rollout.ended ? 0 : settings_.missing_eos_penalty.value_or(0));
    return at::where(rewards_S.isnan(), rewards_S.nanmean().nan_to_num(0.0), rewards_S) -
           at::tensor(penalties, at::kDouble);
  }

  Estimate estimate(Engine& engine, Rollouts rollouts, const Tensor& scores_S) {
    const std::vector<const Example*> examples = examples_of(rollouts);
    const Batch batch = batch_of(examples);
    const Scores policy = engine.score(batch);
    const Tensor log_probs_N = policy[Score::log_prob];
    const Tensor values_N = (critic_ ? critic_->engine().score(batch) : policy)[Score::value];
    const Tensor reference_N = reference->scores(batch)[Score::log_prob];
    const Tensor kl_N = settings_.loss.kl_N(log_probs_N, reference_N);
    const double kl = average(policy.sum(kl_N));
    return {PpoBatch::estimate(settings_.loss, batch.counts(), log_probs_N, values_N, kl_.weight * kl_N,
                               scale_.apply(scores_S)),
            {{"objective/scores", average(scores_S)},
             {"objective/kl", kl},
             {"objective/kl_coef", kl_.weight},
             {"objective/entropy", -average(policy.sum(log_probs_N))},
             {"objective/non_score_reward", -kl_.weight * kl},
             {"objective/rlhf_reward", average(scores_S) - kl_.weight * kl},
             {"val/num_eos_tokens", static_cast<double>(std::ranges::count(rollouts, true, &Rollout::ended))}},
            average(log_probs_N - reference_N)};
  }

  [[nodiscard]] Json state() const override {
    return {{"kl_coef", kl_.weight},
            {"score_count", scale_.count},
            {"score_mean", scale_.mean},
            {"score_squares", scale_.squares}};
  }

  void restore_state(const Json& state) override {
    if (kl_.adapts) kl_.weight = state.at("kl_coef");
    scale_.count = state.at("score_count");
    scale_.mean = state.at("score_mean");
    scale_.squares = state.at("score_squares");
  }

  const PpoSettings& settings_;
  KlControl kl_;
  ScoreScale scale_;
  std::optional<ValueModel> critic_;
  std::vector<Rollout> rollouts_;
  PpoBatch batch_;
};

}  // namespace

std::unique_ptr<Method> make_method(const PpoSettings& settings, const OnlineOptions& online, Job& job) {
  return std::make_unique<PpoMethod>(settings, online, job);
}

}  // namespace burnish
