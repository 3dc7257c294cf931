#include "compat/factory/keys.h"

#include <filesystem>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish::factory {

namespace {

/// LLaMA-Factory trains on the tokens that it finds there, whatever `dataset` names.
void refuse_saved_tokens(Option& tokenized_path) {
  tokenized_path.assign = [assign = tokenized_path.assign](const Option& self, const Setting& setting) {
    assign(self, setting);
    const std::filesystem::path folder = setting.values.at(0);
    std::error_code ignored;
    if (folder.empty() || (!exists(folder / "dataset_dict.json", ignored) && !exists(folder / "state.json", ignored)))
      return;
    throw InputError(
        fmt::format("tokenized_path {} holds rows that are already tokenised, which Burnish does not train on.",
                    in_quotes(folder.native())),
        "Remove tokenized_path, and name the sets that those rows were made of in dataset.");
  };
}

}  // namespace

template <class T>
Option& Keys::rename(OptionTable& table, std::string key, T usual, std::string option, Names when, Default kind) {
  const auto field = std::make_shared<T>(std::move(usual));
  fields_.push_back(field);
  const std::string help =
      fmt::format("Sets {}{}{}.", option, when.empty() ? "" : ", under ", fmt::join(when, " and "));
  renamings.push_back({key, std::move(option), std::move(when), kind == Default::own});
  return table.option(std::move(key), *field, help);
}

void Keys::declare_data(OptionTable& table) {
  table.section("Data");
  table.option("dataset", dataset, "The sets to train on, by their names in dataset_info.json.");
  table.option("eval_dataset", eval_dataset, "The sets to evaluate on, together.");
  table.option("dataset_dir", dataset_dir, "The folder of that file. With ONLINE, the names are the hub's.");
  table.option("split", split, "The split of a set on the hub whose entry names none.");
  table.option("mix_strategy", mix_strategy, "Take each row once, or in the shares of interleave_probs.")
      .one_of({"concat", "interleave_under", "interleave_over", "interleave_once"});
  table.option("interleave_probs", interleave_probs, "Those shares; equal when unset.").at_least(0);
  table.option("cutoff_len", cutoff_len, "The most tokens in a row; under ppo, in a prompt.").at_least(3);
  table.option("packing", packing, "Under pt and sft, fill each row with several examples. When unset, pt does.");
  table.option("neat_packing", neat_packing, "Turns packing on. Under sft, examples never see each other in any case.");
  table.option("enable_thinking", enable_thinking,
               "Whether a reasoning template thinks. null leaves that to each row.");
  rename(table, "train_on_prompt", false, "train_on_prompt", {"sft"});
  rename(table, "mask_history", false, "mask_history", {"sft"});
  refuse_saved_tokens(rename(table, "tokenized_path", std::string(), "dataset_cache_dir"));
  table.option("disable_shuffling", disable_shuffling, "Take the rows in the order of their files.");
}

void Keys::declare_tuning(OptionTable& table) {
  table.section("Tuning");
  table.option("lora_rank", lora_rank, "Sets lora_r, under lora.").alias("lora_r").at_least(1);
  table.option("lora_alpha", lora_alpha, "Twice lora_rank when unset.").at_least(0);
  table.option("lora_target", lora_target, "The modules to adapt, or all linear ones.");
  rename(table, "lora_dropout", 0.0, "lora_dropout", {"lora"}, Default::own);
  rename(table, "additional_target", Names(), "lora_modules_to_save", {"lora"});
  rename(table, "use_rslora", false, "use_rslora", {"lora"});
  rename(table, "freeze_trainable_layers", int64_t{2}, "freeze_trainable_layers", {"freeze"}, Default::own)
      .alias("num_layer_trainable");
  rename(table, "freeze_trainable_modules", Names{"all"}, "freeze_trainable_modules", {"freeze"})
      .alias("name_module_trainable");
  rename(table, "freeze_extra_modules", Names(), "freeze_extra_modules", {"freeze"});
  table.option("quantization_bit", quantization_bit, "Sets load_in_4bit or load_in_8bit.").one_of({"4", "8"});
  rename(table, "quantization_type", std::string("nf4"), "bnb_4bit_quant_type", {"4 bits"});
  rename(table, "double_quantization", true, "use_bnb_nested_quant", {"4 bits"}, Default::own);
  table.option("pure_bf16", pure_bf16, "Sets dtype to bfloat16. Trained weights still have an fp32 copy.");
  table.option("disable_gradient_checkpointing", disable_gradient_checkpointing,
               "Never recompute. Otherwise Burnish does where it must.");
  rename(table, "learning_rate", 5e-5, "learning_rate", {}, Default::own);
  rename(table, "logging_steps", 500.0, "logging_steps", {}, Default::own);
}

void Keys::declare_losses(OptionTable& table) {
  table.section("Losses");
  table.option("use_dft_loss", use_dft_loss, "Sets loss_type dft, under sft.");
  rename(table, "moe_aux_loss_coef", 0.0, "router_aux_loss_coef", {}, Default::own);
  table.option("pref_loss", pref_loss, "Sets loss_type, under dpo.")
      .alias("dpo_loss")
      .one_of({"sigmoid", "hinge", "ipo", "orpo", "simpo"});
  table.option("pref_ftx", pref_ftx, "Adds the loss sft_norm with this weight, under dpo.")
      .alias("dpo_ftx")
      .at_least(0);
  rename(table, "pref_beta", 0.1, "beta", {"dpo", "kto"}).alias("dpo_beta", "kto_beta");
  rename(table, "dpo_label_smoothing", 0.0, "label_smoothing", {"dpo"});
  rename(table, "simpo_gamma", 0.5, "simpo_gamma", {"dpo"});
  rename(table, "kto_chosen_weight", 1.0, "desirable_weight", {"kto"});
  rename(table, "kto_rejected_weight", 1.0, "undesirable_weight", {"kto"});
  // An adapter brings its base along, and so beats the key before it.
  for (const char* key : {"ref_model", "ref_model_adapters"})
    rename(table, key, std::string(), "ref_model_name_or_path", {"dpo", "kto", "ppo"});

  table.section("PPO");
  for (const char* key : {"reward_model", "reward_model_adapters"})
    rename(table, key, std::string(), "reward_model_path", {"ppo"});
  table.option("ppo_buffer_size", ppo_buffer_size, "The updates in one pass over a step's rollouts.")
      .at_least(1)
      .at_most(1 << 20);
  table.option("ppo_score_norm", ppo_score_norm, "Sets use_score_scaling and use_score_norm.");
  rename(table, "ppo_epochs", int64_t{4}, "num_ppo_epochs", {"ppo"});
  rename(table, "ppo_target", 6.0, "target", {"ppo"});
  rename(table, "ppo_whiten_rewards", false, "whiten_rewards", {"ppo"});
  rename(table, "max_new_tokens", int64_t{1024}, "response_length", {"ppo"}, Default::own);
  rename(table, "temperature", 0.95, "temperature", {"ppo"}, Default::own);
  rename(table, "top_p", 0.7, "top_p", {"ppo"}, Default::own);
  rename(table, "top_k", int64_t{50}, "top_k", {"ppo"}, Default::own);
  rename(table, "repetition_penalty", 1.0, "repetition_penalty", {"ppo"});
}

void Keys::declare(OptionTable& table) {
  table.section("Job");
  table.option("stage", stage, "The method. pt is sft on plain text, and rm is reward.")
      .one_of({"pt", "sft", "rm", "dpo", "kto", "ppo"});
  table.option("finetuning_type", finetuning_type, "Train an adapter, some layers, or all weights.")
      .one_of({"lora", "freeze", "full"});
  table.option("do_train", do_train, "When false, do_eval evaluates the model as it is.");
  declare_data(table);
  declare_tuning(table);
  declare_losses(table);
  declare_other_job_keys(table);
}

}  // namespace burnish::factory
