#include "objective/rloo.h"

#include "method/methods.h"
#include "method/online/group_method.h"
#include "objective/entropy_bonus.h"
#include "objective/statistics.h"

namespace burnish {
namespace {

/// REINFORCE with the mean reward of a prompt's other completions for a baseline.
class Rloo final : public GroupMethod {
 public:
  [[nodiscard]] std::unique_ptr<Method> clone() const override { return std::make_unique<Rloo>(*this); }
  [[nodiscard]] Traits traits() const override { return online_traits(1e-6, "reward"); }
  /// A reference's penalty is a part of the rewards, which such advantages would bypass.
  [[nodiscard]] Advantages takes_advantages() const override {
    return reference_ ? Advantages::none : Advantages::per_rollout;
  }

  void declare(OptionTable& table) override {
    table.section("Loss");
    table
        .option("beta", beta_,
                "Times a completion's log-ratio to the reference, what is taken off its reward. At 0, no reference is "
                "loaded.")
        .at_least(0);
    clipping_.declare(table);
    table.option("normalize_advantages", standardises_, "Scale the advantages of a batch to mean 0 and variance 1.");
    table.option("reward_clip_range", reward_range_, "The least and the greatest reward.");
    groups_.size = 2;
    groups_.declare(table);
    online_.sampling = {.max_new_tokens = 512, .temperature = 1};
    online_.declare(table, "max_completion_length");
  }

  void check(const Invocation& call, TrainingOptions& options) override {
    online_.settle(call, options);
    if (!online_.importance.is_per_sequence())
      throw InputError("RLOO weighs whole completions, and no tokens.",
                       "Set importance_sampling_mode to sequence_mask or sequence_truncate.");
    if (!reward_range_.empty() && (reward_range_.size() != 2 || reward_range_[0] > reward_range_[1])) {
      throw InputError("reward_clip_range is not a least and a greatest number.",
                       "Write it like --reward_clip_range=-5,5.");
    }
  }

  Json prepare(Job& job) override { return prepare_groups(job, "rloo", /*needs_reference=*/beta_ > 0); }

  StepResult step(Executor& run, Examples prompts) override {
    Metrics of_rewards;
    if (needs_rollouts(run)) {
      Tensor rewards_S = roll_out_groups(run, prompts).totals_S();
      if (!reward_range_.empty()) rewards_S = rewards_S.clamp(reward_range_[0], reward_range_[1]);
      if (reference_) {
        rewards_S = rewards_S - beta_ * log_ratios_S();
        of_rewards.add("kl", average(log_ratios_N(trajectories_)));
      }
      of_rewards += have_advantages_ ? reward_metrics()
                                     : set_advantages(leave_one_out(rewards_S, group_size(run), standardises_));
    }
    const auto [part, batch] = next_part(run);
    const Metrics metrics =
        forward_backward(run, part, with_entropy_bonus(rloo_loss(clipping_, batch), online_.entropy_weight));
    run.step();
    return end_step(metrics + of_rewards);
  }

 private:
  /// Of each whole completion.
  [[nodiscard]] Tensor log_ratios_S() const {
    std::vector<double> sums;
    sums.reserve(trajectories_.size());
    for (const Trajectory& trajectory : trajectories_)
      sums.push_back(log_ratios_N({&trajectory, 1}).sum().item<double>());
    return at::tensor(sums, at::kDouble);
  }

  Clipping clipping_;
  double beta_ = 0.05;
  bool standardises_ = false;
  std::vector<double> reward_range_;
};

}  // namespace

std::unique_ptr<Method> make_rloo() { return std::make_unique<Rloo>(); }

}  // namespace burnish
