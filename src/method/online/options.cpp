#include "method/online/options.h"

#include <array>

#include <fmt/format.h>

#include "method/online/generation_kwargs.h"

namespace burnish {
namespace {

// clang-format off
constexpr std::array other_samplers_options = {
    "cache_implementation", "cast_lm_head_to_fp32", "log_multimodal", "log_unique_prompts",
    "transformers_continuous_batching_config", "use_transformers_continuous_batching", "use_transformers_paged",
    "use_vllm", "vllm_enable_sleep_mode", "vllm_gpu_memory_utilization", "vllm_group_port",
    "vllm_max_model_length", "vllm_mode",
    "vllm_model_impl", "vllm_server_base_url", "vllm_server_host", "vllm_server_port", "vllm_server_timeout",
    "vllm_tensor_parallel_size"};
// clang-format on

}  // namespace

void OnlineOptions::declare(OptionTable& table, const std::string& length_name) {
  if (data.has_rewards) {
    table.section("Loss");
    table.option("entropy_coef", entropy_weight,
                 "Times the mean entropy of the policy's tokens, what is taken off the loss.");
    rewards.declare(table);
    agent.declare(table);
    importance.declare(table);
  } else {
    for (const char* name : {"tools", "environment_factory", "rollout_func"})
      table.refuse(name, {}, "Only grpo, rloo and ppo run tools.");
  }
  table.section("Sampling");
  Option& length = table.option(length_name, sampling.max_new_tokens, "The most tokens of a completion.")
                       .at_least(1)
                       .at_most(1 << 24);
  for (const char* name : {"max_completion_length", "response_length", "output_max_length", "max_new_tokens"}) {
    if (name != length_name) length.alias(name);
  }
  table.option("temperature", sampling.temperature, "Divides the logits, in sampling and in the loss alike.").above(0);
  sampling.declare(table);
  stops.declare(table);
  table.option("log_completions", logs_all,
               "At each logged step, write every completion and not just a few, and show some.");
  table.option("num_completions_to_print", samples_shown, "How many a few are; 4 when unset.").at_least(0);
  for (const char* name : other_samplers_options) table.without_effect(name);
  table.option("generation_kwargs", generation_settings,
               R"(Settings that override these, by the names of transformers or vLLM, as {"suppress_tokens": [7]}.)");
  table.refuse("vllm_structured_outputs_regex", {},
               data.has_rewards ? "Reward the form instead, with --reward_funcs format." : "Leave it out.");
  table.refuse("log_completions_hub_repo", {}, "They are in completions.jsonl.");
  if (data.has_rewards) reference.declare(table, /*can_precompute=*/false);
  data.declare(table);
  table.option("shuffle_dataset", shuffles, "false is train_sampling_strategy sequential.");
}

std::shared_ptr<Toolbox> OnlineOptions::load_tools(PythonHosts& hosts, const Invocation& call) {
  if (data.has_rewards) agent.check(call);
  if (!agent.offers_tools()) return nullptr;
  auto toolbox = std::make_shared<Toolbox>(agent, sampling.max_new_tokens, hosts, call.console);
  data.form.tools = toolbox->schemas();
  data.form.has_environment = !agent.environment_factory.empty();
  return toolbox;
}

void OnlineOptions::settle(const Invocation& call, TrainingOptions& options) {
  data.form.check();
  apply_generation_kwargs(generation_settings, sampling, stops);
  const bool is_open_loop = call.driver_does(Driver::Role::leads);
  if (data.has_rewards && !is_open_loop && agent.rollout_function.empty()) {
    call.warn_without_effect({"importance_sampling_correction", "importance_sampling_mode",
                              "importance_sampling_clip_min", "importance_sampling_clip_max"},
                             "the policy itself draws all rollouts");
  }
  if (data.form.has_environment && !data.splits.names_rows() && !is_open_loop) {
    if (options.steps.max_steps <= 0 || data.form.tools.is_object()) {
      throw InputError(
          "there is no data set, so the job needs max_steps, and a single environment to give its prompts.",
          "Pass --max_steps or --dataset_name.");
    }
    options.steps.drop_last = false;
  }
  if (!std::exchange(options.tuning.disable_dropout, true)) {
    call.warn_without_effect({"disable_dropout"}, "an online method scores without dropout, as it samples");
  }
  if (options.tuning.embedding_noise > 0)
    throw InputError("neftune_noise_alpha is set, but an online method scores as it samples.", "Leave it out.");
  if (!shuffles) options.steps.shuffled = false;
}

}  // namespace burnish
