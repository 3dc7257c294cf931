// The model and its adapter, and the table as a whole.

#include "compat/axolotl/keys.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "compat/settings.h"
#include "core/strings.h"

namespace burnish::compat {
namespace axolotl {
namespace {

std::string method_for(const std::string& rl, const std::string& reward_model) {
  if (rl.empty()) return reward_model == "true" ? "reward" : "sft";
  return rl == "kto" ? rl : rl == "grpo" || rl == "gdpo" ? "grpo" : "dpo";
}

void check_method(Translator& to, const Option& reward_model) {
  if (reward_model.value == "true" && !to.peek("rl").value.empty())
    refuse_key(reward_model, "reward_model and rl both name the method.", "Leave one of them out.");
}

void check_plugins(Translator& to, const Option& key) {
  for (const std::string& plugin : items_of(key)) {
    const auto is_from = [&](const char* folder) {
      return plugin.starts_with(fmt::format("axolotl.integrations.{}.", folder));
    };
    if (std::ranges::none_of(
            std::array{"cut_cross_entropy", "liger", "kernels", "swanlab", "context_parallel", "expert_parallel"},
            is_from)) {
      refuse_key(
          key, fmt::format("the plugin {} may change what is trained, and Burnish runs no plugins.", in_quotes(plugin)),
          "Remove it. Only those that bring kernels, a layout or a dashboard are passed over.");
    }
  }
  to.result().without_effect.push_back(key.name);
}

void set_bf16(Translator& to, const Option& key) {
  if (key.value != "auto") to.set(key, "bf16", key.value);
}

/// Without this, transformers adds no balance loss.
void ask_for_router_loss(Translator& to, const Option& key) {
  if (key.value != "true") to.imply("router_aux_loss_coef", "0");
}

void change_config(Translator& to, const Option& key) {
  const KeyTable keys = {convert("output_router_logits", false, ask_for_router_loss).even_if_unset(),
                         rename("router_aux_loss_coef", "router_aux_loss_coef", 0.0), no_effect("use_cache")};
  to.translate_config(keys, key.value.empty() ? std::vector<Setting>() : read_nested_settings(as_given(key)));
}

void quantise(Translator& to, const Option& key) {
  if (key.value != "true") return;
  to.set(key, "load_in_4bit", "true");
  const KeyTable keys = {rename("bnb_4bit_quant_type", "bnb_4bit_quant_type"),
                         rename("bnb_4bit_use_double_quant", "use_bnb_nested_quant", true).even_if_unset(),
                         no_effect("bnb_4bit_compute_dtype bnb_4bit_quant_storage llm_int8_has_fp16_weight")};
  const Option& config = to.read("bnb_config_kwargs");
  to.translate_config(keys, config.value.empty() ? std::vector<Setting>() : read_nested_settings(as_given(config)));
}

KeyTable model_keys() {
  return {
      heading("Job"),
      rename("base_model", "model_name_or_path"),
      rename("revision_of_model", "model_revision").alias("model_revision"),
      rename("tokenizer_config", "tokenizer_name_or_path"),
      convert("model_config", "", change_config, "Its output_router_logits turns the experts' balance loss on.")
          .alias("overrides_of_model_config")
          .even_if_unset(),
      input("rl", "", "The method. Without it, a job is supervised tuning.")
          .one_of({"dpo", "ipo", "orpo", "simpo", "kto", "grpo", "gdpo"}),
      convert("reward_model", false, check_method, "Train a reward model."),
      convert("plugins", Words(), check_plugins, "Those that only bring kernels have no effect. Others are refused."),
      convert("bf16", "auto", set_bf16, "Sets bf16, unless it is auto.").one_of({"auto", "true", "false"}).or_bare(),
      convert("bfloat16", false, if_true("dtype", "bfloat16"), "Sets dtype."),
      convert("float16", false, if_true("dtype", "float16"), "Sets dtype."),
      convert("float32", false, if_true("dtype", "float32"), "Sets dtype."),
      convert("load_in_4bit", false, quantise, "Sets load_in_4bit, with nested quantisation."),
      input("bnb_config_kwargs", "", "Its bnb_4bit_quant_type and bnb_4bit_use_double_quant count."),
  };
}

void choose_targets(Translator& to, const Option& named) {
  const Option& linear = to.read("lora_target_linear");
  Words modules = items_of(named);
  if (linear.value != "true") {
    if (!modules.empty()) to.set(named, "lora_target_modules", std::move(modules));
    return;
  }
  // Axolotl joins the two, and all that all-linear leaves out are the embedding and the head.
  for (const std::string& module : modules) {
    if (!module.ends_with("embed_tokens") && !module.ends_with("lm_head")) continue;
    refuse_key(named, fmt::format("lora_target_modules adds {} to lora_target_linear.", module),
               "List all the modules there and remove lora_target_linear, or name it in lora_modules_to_save.");
  }
  to.set(linear, "lora_target_modules", "all-linear");
}

/// An adapter that is there has its own settings.
void set_adapter(Translator& to, const Option& key) {
  if (key.value == "qlora" && to.peek("load_in_4bit").value != "true")
    refuse_key(key, "adapter is qlora, but load_in_4bit is not set.", "Set it, or make adapter lora.");
  to.set(key, "use_peft", "true");
  if (const Option& folder = to.read("lora_model_dir"); !folder.value.empty())
    return to.set(folder, "adapter_name_or_path", folder.value);
  for (const char* name : {"lora_r", "lora_alpha", "lora_dropout", "lora_target_parameters", "lora_modules_to_save"}) {
    if (const Option& own = to.read(name); !own.value.empty()) to.set(own, name, own.value);
  }
  if (const Option& tokens = to.read("peft_trainable_token_indices"); !tokens.value.empty())
    to.set(tokens, "trainable_token_indices", tokens.value);
  if_true("use_rslora")(to, to.read("peft_use_rslora"));
  if_true("use_dora")(to, to.read("peft_use_dora"));
  if (const Option& start = to.read("peft_init_lora_weights"); !start.value.empty())
    to.set(start, "init_lora_weights", start.value);
  choose_targets(to, to.read("lora_target_modules"));
}

KeyTable adapter_keys() {
  return {
      heading("Adapter"),
      convert("adapter", "", set_adapter, "Without one, all weights are trained.").one_of({"lora", "qlora"}),
      input("lora_model_dir", "", "An adapter to go on training."),
      input("lora_r", std::optional<int64_t>(), "The rank of a new adapter."),
      input("lora_alpha", std::optional<double>(), "Its scale, times its rank."),
      input("lora_dropout", 0.0, "Its dropout."),
      input("lora_target_modules lora_target_parameters lora_modules_to_save", Words(), "The option of that name."),
      input("lora_target_linear", false, "Adapt all linear layers."),
      input("peft_trainable_token_indices", Words(), "Sets trainable_token_indices."),
      input("peft_use_rslora", false, "Sets use_rslora."),
      input("peft_use_dora", false, "Sets use_dora."),
      input("peft_init_lora_weights", "", "Sets init_lora_weights."),
  };
}

}  // namespace

std::string method_of(const Translator& to) { return method_for(to.peek("rl").value, to.peek("reward_model").value); }

Conversion nested(KeyTable inner) {
  return [inner = std::move(inner)](Translator& to, const Option& key) {
    to.translate_config(inner, read_nested_settings(as_given(key)));
  };
}

}  // namespace axolotl

KeyTable axolotl_job_keys() {
  using namespace axolotl;
  return model_keys() + adapter_keys() + data_keys() + run_keys() + loss_keys() + other_keys();
}

std::string axolotl_method(const OptionTable& keys) {
  return axolotl::method_for(keys.find("rl")->value, keys.find("reward_model")->value);
}

}  // namespace burnish::compat
