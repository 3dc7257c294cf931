#include "cli/commands/train.h"

#include <algorithm>
#include <regex>

#include <fmt/format.h>

#include "compat/factory/registry.h"
#include "compat/settings.h"
#include "core/strings.h"
#include "text/named_template.h"
#include "train/checkpoints/checkpoint.h"

namespace burnish::factory {
namespace {

const CommandEntry& command_named(const std::string& name) {
  return *std::ranges::find(commands(), name, &CommandEntry::name);
}

/// "key=value" is "--key=value", unless it is the value of the flag before it.
Names as_flags(std::span<const std::string> arguments, const OptionTable& keys, const OptionTable& options) {
  static const std::regex name(R"([a-z][a-z0-9_]*)");
  Names words;
  for (const std::string& word : arguments) {
    const std::string key = word.substr(0, word.find('='));
    const bool follows_flag =
        !words.empty() && words.back().starts_with("--") && words.back().find('=') == std::string::npos;
    const bool is_known = keys.find(key) != nullptr || options.find(key) != nullptr;
    if (key == word || (!is_known && (follows_flag || !std::regex_match(key, name)))) {
      words.push_back(word);
    } else {
      words.push_back(word == key + "=null" ? "--" + key + "=None" : "--" + word);
    }
  }
  return words;
}

void refuse_unknown(const Setting& setting, const OptionTable& keys, const OptionTable& options) {
  if (options.find(setting.name) != nullptr) return;
  Names names;
  for (const OptionTable* table : {&keys, &options}) {
    for (const Option& option : table->options()) names.push_back(option.name);
  }
  const auto guess = nearest(setting.name, names);
  const InputError error(fmt::format("unknown option {}.", in_quotes(setting.name)),
                         guess ? fmt::format("Did you mean {}?", *guess) : "Run `burnish train --help` for a list.");
  throw setting.place.empty() ? error : error.at(setting.place);
}

/// Turns the keys into settings of a method.
class Translator {
 public:
  /// `options` holds what the job says in Burnish's own words.
  Translator(const Keys& keys, const OptionTable& table, const OptionTable& options, Restatement& result)
      : keys_(keys), table_(table), options_(options), result_(result) {}

  /// A default of LLaMA-Factory comes first, then the file, then the command line.
  void run(const std::vector<Setting>& own) {
    rename();
    name_rows();
    cut_rows();
    choose_weights();
    choose_loss();
    if (keys_.stage == "ppo") steer_ppo();
    if (keys_.disable_shuffling) set("disable_shuffling", "train_sampling_strategy", {"sequential"});
    resume_unasked();

    given_.insert(given_.begin(), own.begin(), own.end());
    std::ranges::stable_partition(given_, [](const Setting& setting) { return !setting.place.empty(); });
    result_.settings.insert(result_.settings.end(), given_.begin(), given_.end());
    result_.without_effect.insert(result_.without_effect.begin(), unread_.begin(), unread_.end());
  }

 private:
  /// Sets an option on account of a key, which need not be given.
  void set(std::string_view key, std::string option, Names values) {
    const Option& source = *table_.find(key);
    (source.given ? given_ : result_.settings).push_back({std::move(option), std::move(values), false, source.place});
  }

  void pass_over(const Names& keys) {
    std::ranges::copy_if(keys, std::back_inserter(unread_), [&](const std::string& key) { return table_.given(key); });
  }

  [[nodiscard]] InputError fault(std::string_view key, const std::string& problem, const std::string& remedy) const {
    const std::string& place = table_.find(key)->place;
    return place.empty() ? InputError(problem, remedy) : InputError(problem, remedy).at(place);
  }

  [[nodiscard]] std::string option(std::string_view name) const { return options_.find(name)->value; }
  [[nodiscard]] bool has_adapter() const { return !option("adapter_name_or_path").empty(); }

  void rename() {
    const Names facts = {keys_.stage, keys_.finetuning_type, keys_.quantization_bit + " bits"};
    for (const auto& [key, name, when, has_own_default] : keys_.renamings) {
      const Option& source = *table_.find(key);
      // An adapter that is there has its own settings.
      const bool takes_default = has_own_default && (when != Names{"lora"} || !has_adapter());
      if (!when.empty() && std::ranges::find_first_of(when, facts) == when.end()) {
        pass_over({key});
      } else if (source.given || takes_default) {
        set(key, name, {source.value});
      }
    }
  }

  void name_rows() {
    const Registry registry{keys_.dataset_dir, keys_.stage, keys_.split};
    if (!keys_.dataset.empty()) set("dataset", "datasets", registry.entries(keys_.dataset));
    if (!keys_.eval_dataset.empty()) set("eval_dataset", "eval_datasets", registry.entries(keys_.eval_dataset));

    const bool weighs = keys_.mix_strategy == "interleave_under" || keys_.mix_strategy == "interleave_over";
    if (!weighs || keys_.dataset.size() < 2) return pass_over({"interleave_probs"});
    const std::string& shares = table_.find("interleave_probs")->value;
    set("interleave_probs", "dataset_weights", shares.empty() ? Names(keys_.dataset.size(), "1") : Names{shares});
    if (keys_.mix_strategy == "interleave_over") set("mix_strategy", "dataset_oversampling", {"true"});
  }

  void cut_rows() {
    const std::string& stage = keys_.stage;
    const bool can_pack = stage == "pt" || stage == "sft";
    if (!can_pack) pass_over({"packing", "neat_packing"});
    // LLaMA-Factory keeps the last place of a row for padding, but only when packing is asked for.
    const bool asks_to_pack = can_pack && (keys_.neat_packing || keys_.packing == true);
    set("cutoff_len", stage == "ppo" ? "max_prompt_length" : "max_length",
        {std::to_string(keys_.cutoff_len - (asks_to_pack ? 1 : 0))});
    if (stage != "pt" && stage != "ppo") set("cutoff_len", "truncation_mode", {"balanced"});
    if (stage == "sft") result_.settings.push_back({"assistant_only_loss", {"true"}});
    if (asks_to_pack || (stage == "pt" && !keys_.packing)) {
      set("packing", "packing", {"true"});
      set("packing", "packing_strategy", {stage == "pt" ? "joined" : "ffd"});
    }
    if (stage == "sft" && asks_to_pack && !keys_.neat_packing)
      result_.remarks.emplace_back("Packed examples do not see each other, as under neat_packing.");

    const std::string name = option("template");
    if (stage == "pt" && name == "llama3") result_.settings.push_back({"eos_token", {"<|end_of_text|>"}});
    if (!table_.given("enable_thinking")) return;
    const bool is_named = NamedTemplate::is_named_by(name);
    const char* unset = is_named ? "by_row" : "auto";
    set("enable_thinking", "enable_thinking", {keys_.enable_thinking ? fmt::to_string(*keys_.enable_thinking) : unset});
  }

  void choose_weights() {
    if (option("adapter_name_or_path").find(',') != std::string::npos) {
      throw InputError("adapter_name_or_path names several adapters.",
                       "Fold all but the last into the model with `burnish merge`, one at a time.");
    }
    const bool adapts = keys_.finetuning_type == "lora";
    set("finetuning_type", "use_peft", {fmt::to_string(adapts)});
    if (adapts && !has_adapter()) {
      const double alpha = keys_.lora_alpha.value_or(0);
      set("lora_rank", "lora_r", {std::to_string(keys_.lora_rank)});
      set("lora_alpha", "lora_alpha", {alpha > 0 ? fmt::to_string(alpha) : std::to_string(2 * keys_.lora_rank)});
      set("lora_target", "lora_target_modules",
          keys_.lora_target == Names{"all"} ? Names{"all-linear"} : keys_.lora_target);
    } else {
      pass_over({"lora_rank", "lora_alpha", "lora_target"});
    }
    if (!keys_.quantization_bit.empty()) set("quantization_bit", "load_in_" + keys_.quantization_bit + "bit", {"true"});
    if (keys_.pure_bf16) set("pure_bf16", "dtype", {"bfloat16"});
    if (keys_.disable_gradient_checkpointing)
      set("disable_gradient_checkpointing", "gradient_checkpointing", {"false"});
    if (keys_.stage == "rm") result_.settings.push_back({"disable_dropout", {"false"}});
  }

  void choose_loss() {
    const std::string& stage = keys_.stage;
    if (stage != "sft") pass_over({"use_dft_loss"});
    if (stage == "sft" && keys_.use_dft_loss) set("use_dft_loss", "loss_type", {"dft"});
    if (stage == "kto" && keys_.pref_ftx > 0)
      throw fault("pref_ftx", "pref_ftx is set, which Burnish supports only under dpo.", "Run the stage sft first.");
    if (stage != "ppo") pass_over({"ppo_buffer_size", "ppo_score_norm"});
    const bool has_reference =
        stage == "kto" || stage == "ppo" || (stage == "dpo" && keys_.pref_loss != "orpo" && keys_.pref_loss != "simpo");
    if (has_reference && has_adapter() && !table_.given("ref_model") && !table_.given("ref_model_adapters")) {
      result_.remarks.emplace_back(
          "The reference is the model with its adapter. For the bare model, as in LLaMA-Factory, name it in "
          "ref_model.");
    }
    if (stage != "dpo") return pass_over({"pref_loss", "pref_ftx"});
    if (keys_.pref_ftx == 0) return set("pref_loss", "loss_type", {keys_.pref_loss});
    set("pref_ftx", "loss_type", {keys_.pref_loss, "sft_norm"});
    set("pref_ftx", "loss_weights", {"1", fmt::to_string(keys_.pref_ftx)});
  }

  /// LLaMA-Factory runs TRL's first PPO, with its defaults.
  void steer_ppo() {
    result_.settings.insert(result_.settings.end(),
                            {{"adap_kl_ctrl", {"true"}}, {"kl_coef", {"0.2"}}, {"dataloader_drop_last", {"true"}}});
    for (const char* name : {"use_score_scaling", "use_score_norm"}) {
      if (keys_.ppo_score_norm) set("ppo_score_norm", name, {"true"});
    }
    if (keys_.ppo_buffer_size == 1) return;
    const int64_t rollouts = std::stoll(option("per_device_train_batch_size")) * keys_.ppo_buffer_size;
    // With no place, it comes after the setting that it replaces.
    given_.push_back({"per_device_train_batch_size", {std::to_string(rollouts)}});
    set("ppo_buffer_size", "num_mini_batches", {std::to_string(keys_.ppo_buffer_size)});
  }

  /// As in LLaMA-Factory, a job goes on from the checkpoints in its folder unless it may overwrite them, and even
  /// then removes none.
  void resume_unasked() {
    const bool trains = result_.command->options_of.empty();
    result_.settings.push_back({"keep_earlier_checkpoints", {"true"}});
    if (!trains || !option("resume_from_checkpoint").empty() || option("overwrite_output_dir") == "true") return;
    const Path folder = option("output_dir");
    if (std::error_code ignored; is_directory(folder, ignored) && !list_checkpoints(folder).empty())
      given_.push_back({"resume_from_checkpoint", {"true"}});
  }

  const Keys& keys_;
  const OptionTable& table_;
  const OptionTable& options_;
  Restatement& result_;
  std::vector<Setting> given_;
  Names unread_;
};

}  // namespace

Restatement restate(const CommandEntry& asked, std::span<const std::string> arguments) {
  PreparedCommand job(asked);
  const PreparedCommand usual(commands()[0]);
  std::vector<Setting> own = read_settings(as_flags(arguments, job.table, usual.table), usual.table);
  const auto theirs = std::ranges::stable_partition(
      own, [&](const Setting& setting) { return job.table.find(setting.name) == nullptr; });
  job.table.apply_all({theirs.begin(), theirs.end()});
  own.erase(theirs.begin(), theirs.end());

  const Keys& keys = *job.factory_keys;
  const std::string method = keys.stage == "pt" ? "sft" : keys.stage == "rm" ? "reward" : keys.stage;
  const std::string verb = asked.name.substr(0, asked.name.rfind(' ') + 1);
  const bool only_evaluates = verb.empty() && !keys.do_train;
  Restatement result{.command = &command_named((only_evaluates ? "eval " : verb) + method),
                     .without_effect = job.table.given_without_effect()};
  PreparedCommand target(*result.command);
  for (const Setting& setting : own) refuse_unknown(setting, job.table, target.table);
  target.table.apply_all(own);
  if (only_evaluates && target.table.find("do_eval")->value != "true")
    throw InputError("do_train is false and do_eval is not true, so there is nothing to do.", "Set one of them.");
  Translator(keys, job.table, target.table, result).run(own);
  return result;
}

}  // namespace burnish::factory
