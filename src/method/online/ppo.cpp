#include "method/online/ppo.h"

#include <fmt/format.h>

namespace burnish {

TrainingCommand::Traits Ppo::traits() const {
  Traits own = online_traits(3e-6);
  own.has_own_batch_size = true;
  return own;
}

void Ppo::declare_method(OptionTable& table) {
  constexpr double most = 1'000'000'000;
  table.option("sft_model_path", sft_model_,
               "The policy to start from. model_name_or_path then only gives the tokenizer.");
  table
      .option("value_model_name_or_path", settings_.value_model,
              "A language or reward model to train as the value model. Without it, the policy gets a value head.")
      .alias("value_model_path");
  table.section("Loss");
  settings_.loss.declare(table);
  settings_.kl.declare(table);
  settings_.scores.declare(table);
  table.option("missing_eos_penalty", settings_.missing_eos_penalty,
               "Taken off the score of a completion that did not stop by itself.");
  table.section("Steps");
  table
      .option("batch_size", rollouts_,
              "The rollouts of a step for each replica, in place of per_device_train_batch_size x "
              "gradient_accumulation_steps.")
      .at_least(1)
      .at_most(most);
  table.option("num_ppo_epochs", settings_.epochs, "The passes over a step's rollouts.")
      .alias("ppo_epochs")
      .at_least(1)
      .at_most(most);
  table.option("num_mini_batches", settings_.mini_batches, "The updates of each pass.").at_least(1).at_most(most);
  table
      .option("mini_batch_size", mini_batch_,
              "Times gradient_accumulation_steps, the rollouts of an update for each replica, in place of that.")
      .at_least(1)
      .at_most(most);
  table.option("total_episodes", settings_.total_episodes, "The rollouts of the whole job, in place of max_steps.")
      .at_least(1);
  table.option("early_stopping", settings_.stops_early,
               "End a step's updates once the policy has moved by more than 1.5 target_kl.");
  table.option("target_kl", settings_.target_kl, "As the mean fall in a sampled token's log-prob.").above(0);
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
  options.tuning.value_head = settings_.value_model.empty();
  if (!sft_model_.empty()) {
    const std::string named = std::exchange(options.model.name, sft_model_);
    if (options.model.tokenizer.empty()) options.model.tokenizer = named;
  }
  if (!settings_.kl.adapts) call.warn_without_effect({"target", "horizon"}, "adap_kl_ctrl is off");
  if (!settings_.stops_early) call.warn_without_effect({"target_kl"}, "early_stopping is off");
  if (!settings_.scores.scales) call.warn_without_effect({"use_score_norm"}, "use_score_scaling is off");
  if (settings_.total_episodes) call.warn_without_effect({"max_steps", "num_train_epochs"}, "total_episodes is set");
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
    settings_.mini_batches = rollouts / update;
  } else if (rollouts_ && steps.accumulation > 1) {
    call.warn_without_effect({"gradient_accumulation_steps"}, "batch_size is set, and mini_batch_size is not");
  }
  steps.batch_size = rollouts;
  steps.accumulation = 1;
}

}  // namespace burnish
