#include "compat/factory/keys.h"

#include <filesystem>
#include <ranges>

#include <fmt/format.h>

#include "compat/factory/registry.h"
#include "compat/translator.h"
#include "core/error.h"
#include "core/strings.h"
#include "text/named_template.h"

namespace burnish::compat {
namespace {

const std::string& stage_of(Translator& to) { return to.read("stage").value; }

bool has_adapter(const Translator& to) { return !to.job_value("adapter_name_or_path").empty(); }

/// An adapter that goes on training has its own settings.
bool makes_adapter(Translator& to) { return !has_adapter(to) || to.peek("create_new_adapter").value == "true"; }

/// For the keys that have picked the command, before it had options to set.
void picks_command(Translator&, const Option&) {}

Conversion sets_of(std::string option) {
  return [option = std::move(option)](Translator& to, const Option& key) {
    const FactoryRegistry registry{to.read("dataset_dir").value, stage_of(to), to.read("split").value};
    if (!key.value.empty()) to.set(key, option, registry.entries(items_of(key)));
  };
}

void name_sets(Translator& to, const Option& key) {
  if (const Words names = items_of(to.read("eval_dataset")); key.value == "true" && !names.empty())
    to.set(key, "eval_names", names);
}

void mix_sets(Translator& to, const Option& strategy) {
  const size_t sets = items_of(to.read("dataset")).size();
  if (sets < 2 || !is_among(strategy.value, {"interleave_under", "interleave_over"})) return;
  const Option& shares = to.read("interleave_probs");
  to.set(shares, "dataset_weights", shares.value.empty() ? Words(sets, "1") : Words{shares.value});
  if (strategy.value == "interleave_over") to.set(strategy, "dataset_oversampling", "true");
}

bool asks_to_pack(Translator& to) {
  if (!is_among(stage_of(to), {"pt", "sft"})) return false;
  const bool is_neat = to.read("neat_packing").value == "true";
  return is_neat || to.read("packing").value == "true";
}

void cut_rows(Translator& to, const Option& cutoff) {
  const std::string& stage = stage_of(to);
  // LLaMA-Factory keeps the last place of a row for padding, but only when packing is asked for.
  const int64_t length = std::stoll(cutoff.value) - (asks_to_pack(to) ? 1 : 0);
  to.set(cutoff, stage == "ppo" ? "max_prompt_length" : "max_length", std::to_string(length));
  if (stage != "pt" && stage != "ppo") to.imply("truncation_mode", "balanced");
}

void pack_rows(Translator& to, const Option& packing) {
  const bool is_text = stage_of(to) == "pt";
  if (!asks_to_pack(to) && !(is_text && packing.value.empty())) return;
  to.set(packing, "packing", "true");
  to.imply("packing_strategy", is_text ? "joined" : "ffd");
  if (!is_text && to.read("neat_packing").value != "true")
    to.result().remarks.emplace_back("Packed examples do not see each other, as under neat_packing.");
}

void set_thinking(Translator& to, const Option& key) {
  const char* unset = NamedTemplate::is_named_by(to.job_value("template")) ? "by_row" : "auto";
  to.set(key, "enable_thinking", key.value.empty() ? unset : key.value);
}

/// LLaMA-Factory trains on the tokens that it finds there, whatever `dataset` names.
void set_cache(Translator& to, const Option& key) {
  const std::filesystem::path folder = key.value;
  std::error_code ignored;
  if (!folder.empty() && (exists(folder / "dataset_dict.json", ignored) || exists(folder / "state.json", ignored))) {
    refuse_key(key,
               fmt::format("tokenized_path {} holds rows that are already tokenised, which Burnish does not train on.",
                           in_quotes(key.value)),
               "Remove tokenized_path, and name the sets that those rows were made of in dataset.");
  }
  to.set(key, "dataset_cache_dir", key.value);
}

void split_at_commas(Translator& to, const Option& key) {
  Words tokens;
  for (const auto token : std::views::split(key.value, ',')) tokens.emplace_back(trimmed({token.begin(), token.end()}));
  to.set(key, key.name, std::move(tokens));
}

void end_llama3_texts(Translator& to) {
  if (to.job_value("template") == "llama3") to.imply("eos_token", "<|end_of_text|>");
}

KeyTable data_keys() {
  return {
      heading("Data"),
      convert("dataset", Words(), sets_of("datasets"), "The sets to train on, by their names in dataset_info.json.")
          .even_if_unset(),
      convert("eval_dataset", Words(), sets_of("eval_datasets"), "The sets to evaluate on."),
      convert("eval_on_each_dataset", false, name_sets, "Report each of them apart."),
      input("dataset_dir", "data", "The folder of that file. With ONLINE, the names are the hub's."),
      input("split", "train", "The split of a set on the hub whose entry names none."),
      convert("mix_strategy", "concat", mix_sets, "Take each row once, or in the shares of interleave_probs.")
          .one_of({"concat", "interleave_under", "interleave_over", "interleave_once"}),
      input("interleave_probs", std::vector<double>(), "Those shares; equal when unset.").at_least(0),
      convert("cutoff_len", 2048, cut_rows, "The most tokens in a row; under ppo, in a prompt.")
          .at_least(3)
          .even_if_unset(),
      convert("packing", std::optional<bool>(), pack_rows, "Fill each row with several examples. When unset, pt does.")
          .when("stage", {"pt", "sft"})
          .even_if_unset(),
      input("neat_packing", false, "Turns packing on. Under sft, examples never see each other in any case."),
      convert("enable_thinking", std::optional(true), set_thinking,
              "Whether a reasoning template thinks. null leaves that to each row."),
      rename("train_on_prompt", "train_on_prompt", false).when("stage", {"sft"}),
      rename("mask_history", "mask_history", false).when("stage", {"sft"}),
      convert("add_tokens add_special_tokens", "", split_at_commas, "The option of that name, with commas between."),
      convert("tokenized_path", "", set_cache, "Sets dataset_cache_dir."),
      convert("disable_shuffling", false, if_true("train_sampling_strategy", "sequential"),
              "Take the rows in the order of their files."),
      implied("assistant_only_loss", "true").when("stage", {"sft"}),
      rule(end_llama3_texts).when("stage", {"pt"}),
  };
}

void choose_weights(Translator& to, const Option& type) {
  if (to.job_value("adapter_name_or_path").find(',') != npos) {
    throw InputError("adapter_name_or_path names several adapters.",
                     "Fold all but the last into the model with `burnish merge`, one at a time.");
  }
  to.set(type, "use_peft", fmt::to_string(type.value == "lora"));
  if (type.value != "lora" || !makes_adapter(to)) return;
  const Option& rank = to.read("lora_rank");
  const Option& alpha = to.read("lora_alpha");
  const Option& targets = to.read("lora_target");
  const bool has_alpha = !alpha.value.empty() && !same_value(alpha.value, "0");
  to.set(rank, "lora_r", rank.value);
  to.set(alpha, "lora_alpha", has_alpha ? alpha.value : fmt::to_string(2 * std::stod(rank.value)));
  to.set(targets, "lora_target_modules", targets.value == "all" ? Words{"all-linear"} : items_of(targets));
}

void set_lora_dropout(Translator& to, const Option& key) {
  if (key.given || makes_adapter(to)) to.set(key, "lora_dropout", key.value);
}

void start_as_pissa(Translator& to, const Option& key) {
  if (key.value != "true") return;
  const std::string& rounds = to.read("pissa_iter").value;
  to.set(key, "init_lora_weights", rounds == "-1" ? "pissa" : "pissa_niter_" + rounds);
}

void quantise(Translator& to, const Option& bits) { to.set(bits, "load_in_" + bits.value + "bit", "true"); }

KeyTable tuning_keys() {
  const std::string type = "finetuning_type";
  return {
      heading("Tuning"),
      input("lora_rank", 8, "Sets lora_r, under lora.").alias("lora_r").at_least(1),
      input("lora_alpha", std::optional<double>(), "Twice lora_rank when unset.").at_least(0),
      input("lora_target", Words{"all"}, "The modules to adapt, or all linear ones."),
      convert("lora_dropout", 0.0, set_lora_dropout, "Sets lora_dropout.").when(type, {"lora"}).even_if_unset(),
      rename("additional_target", "lora_modules_to_save", Words()).when(type, {"lora"}),
      rename("use_rslora", "use_rslora", false).when(type, {"lora"}),
      rename("use_dora", "use_dora", false).when(type, {"lora"}),
      rename("create_new_adapter", "create_new_adapter", false).when(type, {"lora"}),
      convert("pissa_init", false, start_as_pissa, "Sets init_lora_weights.").when(type, {"lora"}),
      input("pissa_iter", 16, "Its rounds; -1 for an exact decomposition.").at_least(-1),
      same("loraplus_lr_ratio loraplus_lr_embedding").when(type, {"lora"}),
      convert("use_muon", false, if_true("optim", "muon"), "Sets optim muon."),
      rename("freeze_trainable_layers", "freeze_trainable_layers", 2)
          .alias("num_layer_trainable")
          .when(type, {"freeze"})
          .even_if_unset(),
      rename("freeze_trainable_modules", "freeze_trainable_modules", Words{"all"})
          .alias("name_module_trainable")
          .when(type, {"freeze"}),
      rename("freeze_extra_modules", "freeze_extra_modules", Words()).when(type, {"freeze"}),
      convert("quantization_bit", "", quantise, "Sets load_in_4bit or load_in_8bit.").one_of({"4", "8"}),
      rename("quantization_type", "bnb_4bit_quant_type", "nf4").when("quantization_bit", {"4"}),
      rename("double_quantization", "use_bnb_nested_quant", true).when("quantization_bit", {"4"}).even_if_unset(),
      convert("pure_bf16", false, if_true("dtype", "bfloat16"),
              "Sets dtype to bfloat16. Trained weights still have an fp32 copy."),
      convert("disable_gradient_checkpointing", false, if_true("gradient_checkpointing", "false"),
              "Never recompute. Otherwise Burnish does where it must."),
      rename("learning_rate", "learning_rate", 5e-5).even_if_unset(),
      rename("logging_steps", "logging_steps", 500.0).even_if_unset(),
      implied("disable_dropout", "false").when("stage", {"rm"}),
  };
}

void set_pair_loss(Translator& to, const Option& loss) {
  const Option& weight = to.read("pref_ftx");
  if (same_value(weight.value, "0")) return to.set(loss, "loss_type", loss.value);
  to.set(weight, "loss_type", Words{loss.value, "sft_norm"});
  to.set(weight, "loss_weights", Words{"1", weight.value});
}

void refuse_ftx(Translator& to) {
  if (const Option& weight = to.peek("pref_ftx"); !same_value(weight.value, "0"))
    refuse_key(weight, "pref_ftx is set, which Burnish supports only under dpo.", "Run the stage sft first.");
}

void note_reference(Translator& to) {
  const bool needs_none = stage_of(to) == "dpo" && is_among(to.read("pref_loss").value, {"orpo", "simpo"});
  if (needs_none || !has_adapter(to) || to.is_given("ref_model") || to.is_given("ref_model_adapters")) return;
  to.result().remarks.emplace_back(
      "The reference is the model with its adapter. For the bare model, as in LLaMA-Factory, name it in ref_model.");
}

KeyTable loss_keys() {
  const Words with_reference = {"dpo", "kto", "ppo"};
  return {
      heading("Losses"),
      convert("use_dft_loss", false, if_true("loss_type", "dft"), "Sets loss_type dft.").when("stage", {"sft"}),
      rename("moe_aux_loss_coef", "router_aux_loss_coef", 0.0).even_if_unset(),
      convert("pref_loss", "sigmoid", set_pair_loss, "Sets loss_type.")
          .alias("dpo_loss")
          .one_of({"sigmoid", "hinge", "ipo", "orpo", "simpo"})
          .when("stage", {"dpo"})
          .even_if_unset(),
      input("pref_ftx", 0.0, "Adds the loss sft_norm with this weight, under dpo.").alias("dpo_ftx").at_least(0),
      rule(refuse_ftx).when("stage", {"kto"}),
      rename("pref_beta", "beta", 0.1).alias("dpo_beta").alias("kto_beta").when("stage", {"dpo", "kto"}),
      rename("dpo_label_smoothing", "label_smoothing", 0.0).when("stage", {"dpo"}),
      rename("simpo_gamma", "simpo_gamma", 0.5).when("stage", {"dpo"}),
      rename("kto_chosen_weight", "desirable_weight", 1.0).when("stage", {"kto"}),
      rename("kto_rejected_weight", "undesirable_weight", 1.0).when("stage", {"kto"}),
      // An adapter brings its base along, and so beats the key before it.
      rename("ref_model ref_model_adapters", "ref_model_name_or_path").when("stage", with_reference),
      rule(note_reference).when("stage", with_reference),
  };
}

void widen_ppo_step(Translator& to, const Option& updates) {
  if (updates.value == "1") return;
  const int64_t rollouts = std::stoll(to.job_value("per_device_train_batch_size")) * std::stoll(updates.value);
  // This is made from the job's own setting, so it replaces that even on the command line.
  to.set({.name = updates.name, .given = true}, "per_device_train_batch_size", std::to_string(rollouts));
  to.set(updates, "num_mini_batches", updates.value);
}

void normalise_scores(Translator& to, const Option& key) {
  for (const char* option : {"use_score_scaling", "use_score_norm"}) if_true(option)(to, key);
}

KeyTable ppo_keys() {
  KeyTable keys = {
      heading("PPO"),
      rename("reward_model reward_model_adapters", "reward_model_path"),
      convert("ppo_buffer_size", 1, widen_ppo_step, "The updates in one pass over a step's rollouts.")
          .at_least(1)
          .at_most(1 << 20),
      convert("ppo_score_norm", false, normalise_scores, "Sets use_score_scaling and use_score_norm."),
      rename("ppo_epochs", "num_ppo_epochs", 4),
      rename("ppo_target", "target", 6.0),
      rename("ppo_whiten_rewards", "whiten_rewards", false),
      rename("max_new_tokens", "response_length", 1024).even_if_unset(),
      rename("temperature", "temperature", 0.95).even_if_unset(),
      rename("top_p", "top_p", 0.7).even_if_unset(),
      rename("top_k", "top_k", 50).even_if_unset(),
      rename("repetition_penalty", "repetition_penalty", 1.0),
      // LLaMA-Factory runs TRL's first PPO, with its defaults.
      implied("adap_kl_ctrl", "true"),
      implied("kl_coef", "0.2"),
      implied("dataloader_drop_last", "true"),
  };
  for (Key& row : keys) row.when("stage", {"ppo"});
  return keys;
}

}  // namespace

KeyTable factory_job_keys() {
  const KeyTable keys = {
      heading("Job"),
      convert("stage", "sft", picks_command, "The method. pt is sft on plain text, and rm is reward.")
          .one_of({"pt", "sft", "rm", "dpo", "kto", "ppo"}),
      convert("finetuning_type", "lora", choose_weights, "Train an adapter, some layers, or all weights.")
          .one_of({"lora", "freeze", "full"})
          .even_if_unset(),
      convert("do_train", true, picks_command, "When false, do_eval evaluates the model as it is."),
      // Even a job that may overwrite its folder removes no checkpoint there.
      implied("keep_earlier_checkpoints", "true"),
  };
  return keys + data_keys() + tuning_keys() + loss_keys() + ppo_keys() + factory_other_keys();
}

std::string factory_method(const OptionTable& keys) {
  const std::string& stage = keys.find("stage")->value;
  return stage == "pt" ? "sft" : stage == "rm" ? "reward" : stage;
}

}  // namespace burnish::compat
