#include "method/rewards/python.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "method/rewards/solutions.h"
#include "report/metrics_log.h"

namespace burnish {
namespace {

/// python/burnish/_math_verify.py.
constexpr const char* math_verify_source =
#include "math_verify_script.inc"
    ;

constexpr std::string_view of_environment = "environment:";

/// A function may ask for any column that some row has.
std::set<std::string> column_names(const Splits& data) {
  std::set<std::string> names;
  for_each_example(data, [&](const Example& example) {
    const Json row = Json::parse(example.record);
    for (const auto& [name, value] : row.items()) names.insert(name);
  });
  return names;
}

class PythonReward final : public RewardSource {
 public:
  PythonReward(std::string spec, PythonHost& host, std::set<std::string> columns = {}, std::string answer_column = "")
      : spec_(std::move(spec)), host_(host), columns_(std::move(columns)), answer_column_(std::move(answer_column)) {
    name = spec_.substr(spec_.find_last_of(":.") + 1);
  }

  RewardColumn score(Executor& run, Trajectories rollouts) override {
    // Every rank must refuse a bad solution, and only the leading one makes the request.
    const Json solutions = needs_math_verify(spec_) ? solutions_of(rollouts) : Json::object();
    const auto request = [&] {
      Json asked = {{"reward", spec_}, {"arguments", arguments(rollouts)}, {"state", trainer_state(run)}};
      asked["arguments"].update(solutions);
      if (spec_.starts_with(of_environment) ||
          std::ranges::any_of(rollouts, [](const Trajectory& one) { return one.environment.has_value(); })) {
        for (const Trajectory& rollout : rollouts) asked["environments"].push_back(rollout.environment.value_or(-1));
      }
      return asked;
    };
    const Json answer = host_.ask(
        {request, "the reward function " + name,
         needs_math_verify(spec_) ? "Upgrade Math-Verify, or use the reward accuracy." : "Correct the function."});
    RewardColumn found{.metrics = metrics_from(answer["metrics"]), .columns = answer["columns"]};
    for (const Json& reward : answer["rewards"]) found.rewards.push_back(reward.is_null() ? NAN : reward.get<double>());
    return found;
  }

 private:
  /// TRL's: a list for each of prompts, completions, completion_ids and the rows' other columns.
  [[nodiscard]] Json arguments(Trajectories rollouts) const {
    std::set<std::string> columns = columns_;
    std::vector<Json> rows;
    for (const Trajectory& rollout : rollouts) {
      for (const auto& [column, value] : rows.emplace_back(row_of(rollout)).items()) columns.insert(column);
    }
    for (const char* taken : {"prompt", "prompts", "completion", "completions", "completion_ids"}) columns.erase(taken);
    Json all = Json::object();
    for (size_t i = 0; i < rows.size(); ++i) {
      all["prompts"].push_back(rows[i]["prompt"]);
      all["completions"].push_back(rows[i]["prompt"].is_string() ? Json(rollouts[i].text) : messages_of(rollouts[i]));
      all["completion_ids"].push_back(rollouts[i].completion());
      for (const std::string& column : columns) all[column].push_back(rows[i].value(column, Json()));
    }
    return all;
  }

  [[nodiscard]] Json solutions_of(Trajectories rollouts) const {
    Json all;
    for (const Trajectory& rollout : rollouts) {
      const std::optional<std::string> solution = solution_of(row_of(rollout), answer_column_);
      all["solution"].push_back(solution ? Json(*solution) : Json());
    }
    return all;
  }

  std::string spec_;
  PythonHost& host_;
  std::set<std::string> columns_;
  std::string answer_column_;
};

void load_reward(const std::string& spec, PythonHost& host) {
  Json request = {{"load", spec}};
  std::string remedy = host.how_to_name_code();
  if (needs_math_verify(spec)) {
    request["source"] = math_verify_source;
    remedy = fmt::format(
        "Run `{} -m pip install math-verify`, name another interpreter with --reward_python, or use the reward "
        "accuracy, which needs no Python.",
        host.interpreter());
  }
  host.prepare({[&] { return request; }, "the reward function " + spec, remedy});
}

}  // namespace

bool needs_math_verify(const std::string& spec) { return std::ranges::count(math_verify_rewards, spec) > 0; }

std::vector<std::unique_ptr<RewardSource>> python_rewards(const std::vector<std::string>& specs,
                                                          const RewardOptions& options, const Splits& data,
                                                          PythonHosts& hosts, PythonHost* environments) {
  if (specs.empty()) return {};
  for (const std::string& spec : specs) {
    if (needs_math_verify(spec)) check_solutions(data, options.answer_column, spec);
  }
  const std::set<std::string> columns = column_names(data);
  std::vector<std::unique_ptr<RewardSource>> sources;
  for (const std::string& spec : specs) {
    const bool joins = environments != nullptr && !needs_math_verify(spec) && !spec.starts_with(of_caller);
    PythonHost& host = joins ? *environments : hosts.of({spec});
    load_reward(spec, host);
    sources.push_back(std::make_unique<PythonReward>(spec, host, columns, options.answer_column));
  }
  return sources;
}

std::unique_ptr<RewardSource> environment_reward(const std::string& name, PythonHost& host) {
  return std::make_unique<PythonReward>(std::string(of_environment) + name, host);
}

Json trainer_state(const Executor& run) {
  return {{"global_step", run.context().steps_done}, {"max_steps", run.context().total_steps}};
}

}  // namespace burnish
