#include "compat/recipes.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "compat/settings.h"
#include "compat/translator.h"
#include "core/error.h"
#include "io/formats/json_keys.h"

namespace burnish::compat {
namespace {

std::string entry_of_mixture(const std::string& item) {
  const Json set = parse_json(item, "dataset_mixture");
  refuse_other_keys(set, {"id", "config", "split", "columns", "weight"}, "a set");
  Json entry = {{"path", field<std::string>(set, "id")}};
  for (const auto& [theirs, ours] : {std::pair("config", "name"), {"split", "split"}, {"columns", "columns"}}) {
    if (has(set, theirs)) entry[ours] = set[theirs];
  }
  const double share = field(set, "weight", 1.0);
  if (share < 0 || share > 1) {
    throw InputError(fmt::format("weight is {}, but must be a share of the set's rows.", share),
                     "To repeat rows, list the sets in datasets, and give each its num_samples.");
  }
  if (share < 1) entry["num_samples"] = share;
  return share == 0 ? "" : to_line(entry);
}

void mix_shares(Translator& to, const Option& key) {
  Words entries;
  try {
    std::ranges::transform(items_of(key), std::back_inserter(entries), entry_of_mixture);
  } catch (const InputError& error) {
    refuse_key(key, fmt::format("set {} of dataset_mixture: {}", entries.size() + 1, error.problem()), error.remedy());
  }
  std::erase(entries, "");
  to.set(key, "datasets", std::move(entries));
}

void read_mixture(Translator& to, const Option& key) {
  const KeyTable keys = {convert("datasets", Words(), mix_shares).verbatim(),
                         rename("test_split_size", "val_size", 0.0), rename("seed", "data_seed", 0)};
  to.translate_config(keys, read_nested_settings(as_given(key)));
}

/// open-r1 always asks a column as a user's turn.
void ask_column(Translator& to, const Option& column) {
  if (!to.has_option("reward_funcs")) {
    if (column.given) to.result().without_effect.push_back(column.name);
    return;
  }
  if (!column.given && !to.is_given("system_prompt")) return;
  to.set(column, "question_column", column.value);
  if (std::ranges::count(split_words(to.job_value("reward_funcs")), "length") > 0 &&
      to.job_value("reward_target_length") == "0") {
    throw InputError("open-r1's reward length compares the completions on one device, so it changes with the layout.",
                     "Use cosine in its place. For Burnish's own length, set reward_target_length.");
  }
}

/// The client of Weights & Biases reads these, as it does under open-r1.
Conversion variable(const char* name) {
  return [name](Translator&, const Option& key) { ::setenv(name, key.value.c_str(), 1); };
}

}  // namespace

KeyTable recipe_keys() {
  return {
      heading("Keys of the recipes"),
      convert("dataset_mixture", "", read_mixture,
              "datasets, each with id, config, split, columns and a weight that is a share of its rows; seed; and "
              "test_split_size."),
      rename("system_prompt", "default_system"),
      convert("dataset_prompt_column", "prompt", ask_column, "Sets question_column.").even_if_unset(),
      rename("hub_model_revision", "hub_revision"),
      rename("wandb_project", "project"),
      convert("wandb_entity", "", variable("WANDB_ENTITY"), "As in Weights & Biases."),
      convert("wandb_run_group", "", variable("WANDB_RUN_GROUP"), "As in Weights & Biases."),
      no_effect("code_eval_scoring_mode code_eval_test_batch_size code_provider e2b_router_url ioi_provider "
                "morph_router_url overwrite_hub_revision parallel_code_exec_per_proc wandb_log_unique_prompts"),
      refused("benchmarks callbacks push_to_hub_revision", {"false"},
              "Upload checkpoints with hub_strategy, and judge them with eval_reward_funcs or `burnish compare`."),
  };
}

}  // namespace burnish::compat
