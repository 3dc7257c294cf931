#include "method/online/group_method.h"

#include <fmt/format.h>

#include "objective/statistics.h"

namespace burnish {
namespace {

/// A rollout, with all that its steps need.
struct Experience {
  Example example;
  /// Whether it is learned from.
  bool counts = true;
  double advantage = 0;
  /// The log-probs of the policy that drew it, and of the reference. Each is empty when no step needs it.
  std::vector<float> sampled;
  std::vector<float> reference;
};

using LogProbs = std::vector<float> Experience::*;

std::vector<const Example*> counted_examples(std::span<const Experience> all) {
  std::vector<const Example*> examples;
  for (const Experience& experience : all) {
    if (experience.counts) examples.push_back(&experience.example);
  }
  return examples;
}

void spread(const Scores& scores, LogProbs field, std::vector<Experience>& all) {
  const Tensor log_probs_N = scores[Score::log_prob].to(at::kFloat).contiguous();
  const auto* next = log_probs_N.const_data_ptr<float>();
  for (Experience& experience : all) {
    if (!experience.counts) continue;
    (experience.*field).assign(next, next + experience.example.target_count());
    next += experience.example.target_count();
  }
}

Tensor collect_N(std::span<const Experience> all, LogProbs field) {
  std::vector<double> log_probs;
  for (const Experience& experience : all) {
    if (experience.counts) log_probs.insert(log_probs.end(), (experience.*field).begin(), (experience.*field).end());
  }
  return at::tensor(log_probs, at::kDouble);
}

class GroupMethod final : public OnlineMethod {
 public:
  GroupMethod(GroupRecipe recipe, const GroupOptions& groups, const OnlineOptions& online, Job& job)
      : OnlineMethod(online, job, recipe.needs_reference, groups.size, groups.evaluation_size.value_or(groups.size)),
        recipe_(std::move(recipe)),
        groups_(groups) {
    if (groups.batch && groups.micro_steps) {
      throw InputError("generation_batch_size and steps_per_generation are both set.", "Leave one of them out.");
    }
    if (const int64_t accumulation = job.options.steps.accumulation; groups.micro_steps) {
      parts_ = parts_of(*groups.micro_steps, accumulation, "steps_per_generation", "gradient_accumulation_steps");
    }
    identity = recipe_.identity;
    identity.update({{"num_generations", groups.size},
                     {"num_iterations", groups.iterations},
                     {"generation_batch_size", groups.batch ? Json(*groups.batch) : Json()},
                     {"steps for each generation", parts_}});
  }

  [[nodiscard]] StepOptions settle_steps(StepOptions steps) override {
    if (groups_.batch)
      parts_ = parts_of(*groups_.batch, steps.batch_size, "generation_batch_size", "the completions of a step");
    const int64_t completions = parts_ * steps.batch_size;
    if (completions % groups_.size != 0 && !job_.is_open_loop()) {
      throw InputError(fmt::format("{} completions are sampled at a time, which is no multiple of num_generations, {}.",
                                   completions, groups_.size),
                       "Change --per_device_train_batch_size or --gradient_accumulation_steps. That costs no memory.");
    }
    steps.batch_size = std::max<int64_t>(completions / groups_.size, 1);
    steps.repeats = steps_per_batch_ = parts_ * groups_.iterations;
    return steps;
  }

  [[nodiscard]] std::string headline() const override { return "reward"; }

 private:
  /// Into how many steps a batch of rollouts is cut. Several batches in a step are the same as one, if used once.
  [[nodiscard]] int64_t parts_of(int64_t batch, int64_t step, const char* batch_name, const char* step_name) const {
    if (batch % step == 0) return batch / step;
    if (step % batch == 0 && groups_.iterations == 1) return 1;
    throw InputError(fmt::format("{} is {}, which is no multiple of {}, {}.", batch_name, batch, step_name, step),
                     "Sample for a whole number of optimizer steps at a time.");
  }

  Metrics prepare(Engine& engine, std::vector<Rollout> rollouts, const RewardTable& reward_table) override {
    Metrics metrics;
    experience_ = gain(engine, std::move(rollouts), reward_table, groups_.size, metrics);
    if (!experience_.empty() && reference) watch_divergence(mean_log_ratio(experience_));
    return metrics;
  }

  Metrics study(const StepContext& context, int64_t index) override {
    const auto start = [&](int64_t part) { return experience_.begin() + std::ssize(experience_) * part / parts_; };
    const std::span<const Experience> part(start(index % parts_), start(index % parts_ + 1));
    const std::vector<const Example*> examples = counted_examples(part);
    GroupBatch batch = batch_for(part, index == 0);
    batch.tokens = std::max(tokens_in(experience_), 1.0) / static_cast<double>(parts_);
    return context.update(
        examples, [&] { return context.engine.forward_backward(batch_of(examples), recipe_.objective(batch)); });
  }

  Metrics assess(Engine& engine, std::vector<Rollout> rollouts, const RewardTable& reward_table) override {
    Metrics metrics;
    const std::vector<Experience> all =
        gain(engine, std::move(rollouts), reward_table, groups_.evaluation_size.value_or(groups_.size), metrics);
    const std::vector<const Example*> examples = counted_examples(all);
    return engine.evaluate(batch_of(examples), recipe_.objective(batch_for(all, true))) + metrics;
  }

  void list_study_calls(Examples rollouts, DryRun& dry_run) const override {
    if (!job_.options.runtime.samples_as_it_scores() && (steps_per_batch_ > 1 || reference))
      dry_run.score(dry_run.policy(), batch_of(rollouts),
                    dry_run.learns() ? 1 / static_cast<double>(steps_per_batch_) : 1);
    const size_t parts = dry_run.learns() ? parts_ : 1;
    const Objective::Form form = recipe_.objective(batch_for({}, steps_per_batch_ == 1)).form;
    dry_run.train(dry_run.policy(), batch_of(rollouts.first((rollouts.size() + parts - 1) / parts)), form);
  }

  std::vector<Experience> gain(Engine& engine, std::vector<Rollout> rollouts, const RewardTable& reward_table,
                               int64_t group, Metrics& metrics) const {
    std::vector<Experience> all;
    all.reserve(rollouts.size());
    for (Rollout& rollout : rollouts) {
      all.push_back(
          {std::move(rollout.example), rollout.ended || !groups_.masks_truncated, 0, std::move(rollout.log_probs)});
    }
    const std::vector<const Example*> examples = counted_examples(all);
    const Batch batch = batch_of(examples);
    if (all[0].sampled.empty() && (steps_per_batch_ > 1 || reference))
      spread(engine.score(batch), &Experience::sampled, all);
    if (reference) spread(reference->scores(batch), &Experience::reference, all);

    std::vector<double> log_ratios(all.size());
    if (reference && recipe_.penalises_rewards) {
      for (size_t i = 0; i < all.size(); ++i) log_ratios[i] = log_ratios_N({&all[i], 1}).sum().item<double>();
      metrics.add("kl", mean_log_ratio(all));
    }
    const auto [advantages_S, spreads_S] = recipe_.advantages(reward_table, at::tensor(log_ratios, at::kDouble), group);
    for (int64_t i = 0; i < std::ssize(all); ++i) all[i].advantage = advantages_S[i].item<double>();
    const Tensor rewards_S = reward_table.totals_S();
    metrics += {{"reward", rewards_S.nanmean().item<double>()},
                {"reward_std", spread_of(rewards_S).item<double>()},
                {"frac_reward_zero_std", average(spreads_S <= 1e-8)}};
    return all;
  }

  [[nodiscard]] static Tensor log_ratios_N(std::span<const Experience> some) {
    return collect_N(some, &Experience::sampled) - collect_N(some, &Experience::reference);
  }
  [[nodiscard]] static double mean_log_ratio(std::span<const Experience> some) { return average(log_ratios_N(some)); }

  [[nodiscard]] static double tokens_in(std::span<const Experience> some) {
    int64_t tokens = 0;
    for (const Example* example : counted_examples(some)) tokens += example->target_count();
    return static_cast<double>(tokens);
  }

  [[nodiscard]] static GroupBatch batch_for(std::span<const Experience> some, bool on_policy) {
    std::vector<double> advantages;
    std::vector<double> left_out;
    for (const Experience& experience : some)
      (experience.counts ? advantages : left_out).push_back(experience.advantage);
    return {.advantages_S = at::tensor(advantages, at::kDouble),
            .sampled_N = collect_N(some, &Experience::sampled),
            .on_policy = on_policy,
            .reference_N = collect_N(some, &Experience::reference),
            .completions = std::max(static_cast<double>(some.size()), 1.0),
            .tokens = std::max(tokens_in(some), 1.0),
            .left_out_S = at::tensor(left_out, at::kDouble)};
  }

  [[nodiscard]] Json state() const override {
    Json all = Json::array();
    if (steps_left() == 0) return all;
    for (const auto& [example, counts, advantage, sampled, reference_log_probs] : experience_) {
      all.push_back({{"source", example.source},
                     {"tokens", example.tokens},
                     {"is_target", example.is_target},
                     {"line", example.line},
                     {"counts", counts},
                     {"advantage", advantage},
                     {"sampled", sampled},
                     {"reference", reference_log_probs}});
    }
    return all;
  }

  void restore_state(const Json& state) override {
    for (const Json& saved : state) {
      Experience& experience = experience_.emplace_back();
      const auto read = [&](const char* key, auto& field) { saved.at(key).get_to(field); };
      read("source", experience.example.source);
      read("tokens", experience.example.tokens);
      read("is_target", experience.example.is_target);
      read("line", experience.example.line);
      read("counts", experience.counts);
      read("advantage", experience.advantage);
      read("sampled", experience.sampled);
      read("reference", experience.reference);
    }
  }

  GroupRecipe recipe_;
  const GroupOptions& groups_;
  int64_t parts_ = 1;
  std::vector<Experience> experience_;
};

}  // namespace

void GroupOptions::declare(OptionTable& table) {
  constexpr double most = 1 << 24;
  table.section("Groups");
  table.option("num_generations", size, "The completions of each prompt. The batch size counts completions.")
      .at_least(2)
      .at_most(most);
  table.option("num_generations_eval", evaluation_size, "The same in evaluation, when that is to differ.")
      .at_least(1)
      .at_most(most);
  table
      .option("generation_batch_size", batch,
              "The completions that are sampled at a time; by default those of one step.")
      .at_least(1)
      .at_most(most);
  table.option("steps_per_generation", micro_steps, "The same, counted as gradient_accumulation_steps counts.")
      .at_least(1)
      .at_most(most);
  table.option("num_iterations", iterations, "The passes over each such batch.").at_least(1).at_most(most);
  table.option("mask_truncated_completions", masks_truncated,
               "Learn nothing from a completion that did not stop by itself.");
}

std::unique_ptr<Method> make_method(GroupRecipe recipe, const GroupOptions& groups, const OnlineOptions& online,
                                    Job& job) {
  return std::make_unique<GroupMethod>(std::move(recipe), groups, online, job);
}

}  // namespace burnish
