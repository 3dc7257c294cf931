#include "objective/grpo.h"

#include "method/methods.h"
#include "method/online/group_method.h"
#include "objective/entropy_bonus.h"

namespace burnish {
namespace {

/// Group relative policy optimisation: raise the completions of a prompt that score above the others.
class Grpo final : public GroupMethod {
 public:
  [[nodiscard]] std::unique_ptr<Method> clone() const override { return std::make_unique<Grpo>(*this); }
  [[nodiscard]] Traits traits() const override { return online_traits(1e-6, "reward"); }
  [[nodiscard]] Advantages takes_advantages() const override { return Advantages::per_token; }

  void declare(OptionTable& table) override {
    table.section("Loss");
    loss_.declare(table);
    using enum RewardScale;
    table.choice("scale_rewards", scale_,
                 {{"group", group}, {"batch", batch}, {"none", none}, {"true", group}, {"false", none}},
                 "Whose standard deviation divides a reward's distance from its group's mean.");
    table.choice("multi_objective_aggregation", decouples_,
                 {{"sum_then_normalize", false}, {"normalize_then_sum", true}},
                 "Whether several rewards are added before or after they are standardised.");
    table.refuse("use_adaptive_entropy", {"false"}, "Give entropy_coef a fixed value.");
    for (const char* name : {"entropy_coef_delta", "entropy_coef_max", "entropy_coef_min", "entropy_target"}) {
      table.without_effect(name);
    }
    groups_.declare(table);
    online_.sampling = {.max_new_tokens = 512, .temperature = 1};
    online_.declare(table, "max_completion_length");
  }

  void check(const Invocation& call, TrainingOptions& options) override {
    online_.settle(call, options);
    call.warn_without_effect(loss_.unread(), "this loss does not read it");
    if (decouples_) call.warn_without_effect({"scale_rewards"}, "multi_objective_aggregation is normalize_then_sum");
  }

  Json prepare(Job& job) override { return prepare_groups(job, "grpo", /*needs_reference=*/loss_.beta > 0); }

  StepResult step(Executor& run, Examples prompts) override {
    Metrics of_rewards;
    if (needs_rollouts(run)) {
      const RewardTable& rewards = roll_out_groups(run, prompts);
      of_rewards =
          have_advantages_
              ? reward_metrics()
              : set_advantages(decouples_ ? decoupled_advantages(rewards.rewards_SX, rewards.weights_X, group_size(run))
                                          : group_advantages(rewards.totals_S(), group_size(run), scale_));
    }
    const auto [part, batch] = next_part(run);
    const Objective loss = grpo_loss(loss_, batch, online_.sampling.max_new_tokens);
    const Metrics metrics =
        forward_backward(run, part, with_entropy_bonus(loss, online_.entropy_weight, loss_.entropy_quantile));
    run.step();
    return end_step(metrics + of_rewards);
  }

 private:
  GrpoOptions loss_;
  RewardScale scale_ = RewardScale::group;
  bool decouples_ = false;
};

}  // namespace

std::unique_ptr<Method> make_grpo() { return std::make_unique<Grpo>(); }

}  // namespace burnish
