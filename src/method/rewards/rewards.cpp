#include "method/rewards/rewards.h"

#include <algorithm>
#include <functional>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"
#include "method/rewards/python.h"
#include "objective/advantages.h"

namespace burnish {
namespace {

std::vector<std::string> reward_names() {
  std::vector<std::string> names = built_in_reward_names();
  names.insert(names.end(), math_verify_rewards.begin(), math_verify_rewards.end());
  return names;
}

[[noreturn]] void refuse_unknown(const std::string& spec) {
  const std::vector<std::string> names = reward_names();
  const auto guess = nearest(spec, names);
  throw InputError(fmt::format("reward_funcs has {}, which is unknown.", in_quotes(spec)),
                   guess ? fmt::format("Did you mean {}?", *guess)
                         : fmt::format("Name a function as FILE.py:NAME, a reward model's folder, or one of: {}.",
                                       fmt::join(names, ", ")));
}

/// A built-in reward goes before a folder of the same name.
bool names_model(const std::string& spec) {
  std::error_code unreadable;
  return std::ranges::count(reward_names(), spec) == 0 && std::filesystem::is_directory(spec, unreadable);
}

void report_unread(const RewardOptions& options, bool has_python, const Invocation& call) {
  const auto unless_named = [&](const std::string& reward, const char* option) {
    if (std::ranges::count(options.functions, reward) > 0) return;
    call.warn_without_effect({option}, "reward_funcs does not have " + reward);
  };
  const auto reads_answers = [](const std::string& spec) {
    return needs_math_verify(spec) || spec.starts_with("tool_call_") || spec.ends_with("_match") ||
           is_among(spec, {"rouge_l", "cosine"});
  };
  if (std::ranges::none_of(options.functions, reads_answers)) unless_named("accuracy", "answer_column");
  unless_named("format", "reward_format");
  unless_named("length", "reward_target_length");
  unless_named("code_format", "code_language");
  for (const char* option : {"repetition_n_grams", "repetition_max_penalty"})
    unless_named("repetition_penalty", option);
  for (const char* option : {"cosine_max_len", "cosine_max_value_correct", "cosine_min_value_correct",
                             "cosine_min_value_wrong", "cosine_max_value_wrong"})
    unless_named("cosine", option);
  if (!has_python) call.warn_without_effect({"reward_python", "reward_timeout"}, "the job has no Python function");
}

}  // namespace

void RewardOptions::declare(OptionTable& table) {
  table.section("Rewards");
  table.option("reward_model_path", model, "A reward model or its adapter, by folder or hub name.")
      .alias("reward_model_name_or_path", "reward_model_name");
  table.option("reward_funcs", functions,
               "Rewards: a built-in one such as accuracy, exact_match or tool_call_arguments, a Python function as "
               "FILE.py:NAME, or a reward model's folder.");
  table.option("reward_weights", weights, "A weight for each reward, the model's first; 1 when unset.");
  table.option("answer_column", answer_column,
               "The column of right answers; by default solution, answer or ground_truth.");
  table.option("reward_format", format, "The regular expression that format looks for; by default, open-r1's.");
  table.option("reward_target_length", target_length, "The tokens of a completion that length likes best.").at_least(0);
  table.option("code_language", code_language, "The language of the block that code_format looks for.");
  table.option("repetition_n_grams", repetition_n_grams, "The words in a run that repetition_penalty counts.")
      .at_least(1)
      .at_most(1000);
  table.option("repetition_max_penalty", repetition_max_penalty, "That reward, if all runs were repeats.").at_most(0);
  table.option("cosine_max_len", cosine_max_len, "The characters of a completion that cosine counts as long.")
      .at_least(1);
  table.option("cosine_max_value_correct", cosine_max_value_correct, "That reward for a short, right answer.");
  table.option("cosine_min_value_correct", cosine_min_value_correct, "For a long, right one.");
  table.option("cosine_min_value_wrong", cosine_min_value_wrong, "For a short, wrong one.");
  table.option("cosine_max_value_wrong", cosine_max_value_wrong, "For a long, wrong one.");
  table.option("reward_python", python.interpreter, "The interpreter that runs Python functions, tools included.");
  table.option("reward_timeout", python.timeout, "Seconds that such a function may take to load, or for one batch.")
      .above(0);
}

RewardTable RewardTable::of(const std::vector<double>& rewards) {
  return {at::tensor(rewards, at::kDouble).unsqueeze(1), at::ones({1}, at::kDouble)};
}

Tensor RewardTable::totals_S() const { return combine_rewards(rewards_SX, weights_X); }

Metrics RewardTable::metrics() const {
  Metrics all;
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    all.add(fmt::format("rewards/{}/mean", names[i]), rewards_SX.select(1, i).nanmean().item<double>());
    all.add(fmt::format("rewards/{}/std", names[i]), spread_of(rewards_SX.select(1, i)).item<double>());
  }
  return all;
}

Json RewardTable::fields_of(int64_t rollout) const {
  Json fields = {{"reward", combine_rewards(rewards_SX.narrow(0, rollout, 1), weights_X).item<double>()}};
  for (int64_t i = 0; i < std::ssize(names); ++i) fields["rewards"][names[i]] = rewards_SX[rollout][i].item<double>();
  for (const auto& [name, values] : columns.items()) fields["extra"][name] = values.at(rollout);
  return fields;
}

void RewardTable::append(const RewardTable& more) {
  const int64_t before = rewards_SX.size(0);
  rewards_SX = at::cat({rewards_SX, more.rewards_SX});
  for (const auto& [name, values] : more.columns.items()) {
    for (int64_t i = 0; i < std::ssize(values); ++i) columns[name][before + i] = values[i];
  }
  for (Json& values : columns) values.get_ref<Json::array_t&>().resize(rewards_SX.size(0));
}

void RewardTable::keep(const std::vector<int64_t>& rollouts) {
  rewards_SX = rewards_SX.index_select(0, at::tensor(rollouts, at::kLong));
  for (Json& values : columns) {
    const Json all = std::exchange(values, Json::array());
    for (const int64_t rollout : rollouts) values.push_back(all[rollout]);
  }
}

Rewards::Rewards(const RewardSetup& setup, PythonHosts& hosts, const Toolbox* environments)
    : weights_(setup.options.weights) {
  const RewardOptions& options = setup.options;
  const Job& job = setup.job;
  const std::vector<std::string> of_environments =
      environments != nullptr ? environments->reward_names() : std::vector<std::string>();
  const size_t count = options.functions.size() + (options.model.empty() ? 0 : 1);
  if (count == 0 && of_environments.empty() && !job.is_open_loop() && !job.assumed)
    throw InputError("no reward is named.", "Pass --reward_model_path, --reward_funcs, or both.");
  if (!weights_.empty() && weights_.size() != count) {
    throw InputError(fmt::format("reward_weights has {}, but the job has {}.", counted(std::ssize(weights_), "weight"),
                                 counted(static_cast<int64_t>(count), "reward")),
                     "Give one weight for the reward model, if there is one, and then one for each of reward_funcs.");
  }
  weights_.resize(count + of_environments.size(), 1);

  if (!options.model.empty()) sources_.push_back(model_reward(options.model, setup));
  if (job.assumed) {
    // Only models bear on a plan, and no code of the user's runs for one.
    for (const std::string& spec : options.functions) {
      if (names_model(spec)) sources_.push_back(model_reward(spec, setup));
    }
    return;
  }
  std::vector<std::string> in_python;
  for (const std::string& spec : options.functions) {
    std::unique_ptr<RewardSource>& source = sources_.emplace_back(built_in_reward(spec, setup));
    if (source) continue;
    if (names_model(spec)) {
      source = model_reward(spec, setup);
    } else if (needs_math_verify(spec) || names_python_object(spec)) {
      in_python.push_back(spec);
    } else {
      refuse_unknown(spec);
    }
  }
  report_unread(options, !in_python.empty() || hosts.any_runs(), setup.call);
  for (auto& source :
       python_rewards(in_python, options, setup.data, hosts, environments != nullptr ? &environments->host() : nullptr))
    *std::ranges::find_if(sources_, std::logical_not()) = std::move(source);
  for (const std::string& name : of_environments) sources_.push_back(environment_reward(name, environments->host()));

  std::map<std::string, int> uses;
  for (const auto& source : sources_) {
    if (const int use = ++uses[source->name]; use > 1) source->name += fmt::format("_{}", use);
  }
}

RewardTable Rewards::score(Executor& run, Trajectories rollouts) {
  if (run.context().is_dry_run) {
    for (const auto& source : sources_) {
      if (source->is_model()) source->score(run, rollouts);
    }
    return RewardTable::of(std::vector<double>(rollouts.size()));
  }
  RewardTable reward_table{.weights_X = at::tensor(weights_, at::kDouble)};
  std::vector<Tensor> kinds;
  for (const auto& source : sources_) {
    const RewardColumn column = source->score(run, rollouts);
    require(column.rewards.size() == rollouts.size(), "each rollout gets a reward");
    kinds.push_back(at::tensor(column.rewards, at::kDouble));
    reward_table.names.push_back(source->name);
    for (const auto& [name, value] : column.metrics) {
      if (!reward_table.logged.find(name)) reward_table.logged.add(name, value);
    }
    reward_table.columns.update(column.columns);
  }
  reward_table.rewards_SX = at::stack(kinds, 1);
  return reward_table;
}

}  // namespace burnish
