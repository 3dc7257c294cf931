// The keys of the methods that `rl` names.

#include "compat/axolotl/keys.h"

namespace burnish::compat::axolotl {
namespace {

/// Axolotl runs SimPO as TRL's CPO, which adds the chosen answers' loss unless its weight is 0.
void set_simpo(Translator& to, const Option& weight) {
  if (same_value(weight.value, "0")) return to.set(weight, "loss_type", "simpo");
  to.set(weight, "loss_type", Words{"simpo", "sft"});
  to.set(weight, "loss_weights", Words{"1", weight.value});
}

/// In TRL's GRPO, as Axolotl's section `trl` has them.
KeyTable group_keys() {
  const Words listed;
  return {
      same("beta entropy_coef epsilon epsilon_high generation_batch_size importance_sampling_level "
           "log_completions loss_type mask_truncated_completions max_completion_length min_p "
           "multi_objective_aggregation num_completions_to_print num_generations num_iterations "
           "off_policy_mask_threshold ref_model_mixup_alpha ref_model_sync_steps repetition_penalty rollout_func "
           "scale_rewards sync_ref_model temperature top_k top_p use_bias_correction_kl"),
      rename("reward_funcs", "reward_funcs", listed),
      rename("reward_weights", "reward_weights", listed),
      no_effect("async_prefetch log_multimodal prefetch_depth reward_num_workers skip_zero_advantage_batches "
                "streaming_min_groups streaming_partial_batch use_data_producer use_liger_loss use_vllm "
                "vllm_enable_sleep_mode vllm_importance_sampling_cap vllm_importance_sampling_clip_max "
                "vllm_importance_sampling_clip_min vllm_importance_sampling_correction vllm_importance_sampling_mode "
                "vllm_lora_sync vllm_mode vllm_server_host vllm_server_port vllm_server_timeout vllm_sync_interval"),
      refused("chat_template_kwargs generation_kwargs", {}, "Move it to the top of the file."),
      refused("replay_buffer_size use_adaptive_entropy", {"0"}, "Remove the key."),
      refused("vllm_guided_decoding_regex", {}, "Reward the form instead, with reward_funcs format."),
  };
}

/// The job's own option reads these, where no set has a type that would.
void pass_on_variables(Translator& to) {
  if (to.is_given("chat_template_kwargs")) same_as("chat_template_kwargs")(to, to.read("chat_template_kwargs"));
}

}  // namespace

KeyTable loss_keys() {
  const Words pairs = {"dpo", "ipo"};
  const Words groups = {"grpo", "gdpo"};
  return {
      heading("Losses"),
      convert("use_dft", false, if_true("loss_type", "dft"), "Sets loss_type dft."),
      rename("rl_beta", "beta", 0.1).alias("dpo_beta").when("rl", {"dpo", "ipo", "simpo", "kto"}),
      rename("dpo_loss_type", "loss_type", Words()).when("rl", {"dpo"}),
      rename("dpo_loss_weights", "loss_weights", Words()).when("rl", {"dpo"}),
      rename("dpo_label_smoothing", "label_smoothing").when("rl", pairs),
      rename("dpo_ld_alpha", "ld_alpha").when("rl", pairs),
      rename("dpo_use_weighting", "use_weighting", false).when("rl", pairs),
      same("rpo_alpha").when("rl", pairs),
      same("precompute_ref_log_probs").when("rl", {"dpo", "ipo", "kto"}).or_bare(),
      same("simpo_gamma").when("rl", {"simpo"}),
      same("center_rewards_coefficient").when("reward_model", {"true"}),
      implied("loss_type", "ipo").when("rl", {"ipo"}),
      implied("loss_type", "orpo").when("rl", {"orpo"}),
      rename("orpo_alpha", "beta", 0.1).when("rl", {"orpo"}),
      convert("cpo_alpha", 1.0, set_simpo, "The weight of the loss sft beside simpo.")
          .when("rl", {"simpo"})
          .even_if_unset(),
      rename("kto_desirable_weight", "desirable_weight", 1.0).when("rl", {"kto"}),
      rename("kto_undesirable_weight", "undesirable_weight", 1.0).when("rl", {"kto"}),
      rename("max_prompt_len", "max_prompt_length").when("rl", {"dpo", "ipo", "orpo", "simpo", "kto"}),
      implied("multi_objective_aggregation", "normalize_then_sum").when("rl", {"gdpo"}),
      convert("trl", "", nested(group_keys()), "The options of grpo, by their names.").when("rl", groups),
      rule(pass_on_variables).when("rl", groups),
  };
}

}  // namespace burnish::compat::axolotl
