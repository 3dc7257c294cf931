#include "method/rewards/built_in.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/answers.h"
#include "data/row_fields.h"
#include "text/tokenizer/regex.h"

namespace burnish {
namespace {

using Rule = std::function<double(const Rollout&)>;

struct Needs {
  const RewardOptions& options;
  int64_t longest;
  const Job& job;
};

/// None when the row has no answer. Throws InputError when it has one that is neither text nor a number.
std::optional<std::string> solution_of(const Json& row, const std::string& column) {
  for (const std::string& key :
       column.empty() ? std::vector<std::string>{"solution", "answer", "ground_truth"} : std::vector{column}) {
    if (!has(row, key)) continue;
    if (!row[key].is_string() && !row[key].is_number()) throw wrong_field(row, key, "text or a number");
    return row[key].is_string() ? row[key].get<std::string>() : row[key].dump();
  }
  return std::nullopt;
}

void check_solutions(const Dataset& data, const std::string& column) {
  bool any = data.rows.empty();
  for (const Row& row : data.rows) {
    try {
      any = solution_of(Json::parse(row[0].record), column) || any;
    } catch (const InputError& error) {
      throw error.at(data.origins.place(row[0].line));
    }
  }
  if (any) return;
  throw InputError(fmt::format("{}: no row has {}, which the reward accuracy needs.", data.source,
                               column.empty() ? R"("solution", "answer" or "ground_truth")" : in_quotes(column)),
                   "Name the column of right answers with --answer_column.");
}

Rule accuracy(const Needs& needs) {
  const std::string& column = needs.options.answer_column;
  check_solutions(needs.job.data.train, column);
  if (needs.job.data.eval) check_solutions(*needs.job.data.eval, column);
  return [column](const Rollout& rollout) -> double {
    const std::optional<std::string> solution = solution_of(rollout.row(), column);
    if (!solution) return NAN;
    return same_final_answer(rollout.text, *solution) ? 1 : 0;
  };
}

Rule trl_accuracy(const Needs& needs) {
  needs.job.call.console.warn(
      "accuracy_reward is Burnish's accuracy, which compares numbers and text but does no algebra.\n"
      "For TRL's own, install it and pass --reward_funcs trl.rewards.accuracy_reward.");
  return accuracy(needs);
}

Rule matching(std::string_view pattern) {
  return [regex = tokenizer::Regex::perl(pattern)](const Rollout& rollout) {
    return regex.occurs_in(rollout.text) ? 1 : 0;
  };
}

Rule format(const Needs& needs) {
  if (needs.options.format.empty()) {
    throw InputError("the reward format has no pattern.", "Pass --reward_format with a regular expression.");
  }
  try {
    return matching(needs.options.format);
  } catch (const InputError& error) {
    throw error.at("reward_format");
  }
}

/// One thought, at the very start.
Rule think_format(const Needs& /*needs*/) { return matching(R"(\A<think>(?!.*<think>).*</think>)"); }

Rule length(const Needs& needs) {
  return [target = needs.options.target_length, longest = static_cast<double>(needs.longest)](const Rollout& rollout) {
    return static_cast<double>(-std::abs(std::ssize(rollout.completion()) - target)) / longest;
  };
}

/// DAPO's (Yu et al., 2025), with the lengths that TRL's command line fixes.
Rule soft_overlong(const Needs& /*needs*/) {
  return [](const Rollout& rollout) {
    return std::clamp((1024 - static_cast<double>(rollout.completion().size())) / 256, -1.0, 0.0);
  };
}

using Entry = std::pair<std::string_view, Rule (*)(const Needs&)>;
constexpr std::array<Entry, 6> rules = {{{"accuracy", accuracy},
                                         {"format", format},
                                         {"length", length},
                                         {"accuracy_reward", trl_accuracy},
                                         {"think_format_reward", think_format},
                                         {"get_soft_overlong_punishment", soft_overlong}}};

class BuiltIn final : public RewardSource {
 public:
  explicit BuiltIn(Rule rule) : rule_(std::move(rule)) {}

  Verdict judge(Rollouts rollouts, const RewardContext& /*context*/) override {
    Verdict verdict;
    for (const Rollout& rollout : rollouts) verdict.rewards.push_back(rule_(rollout));
    return verdict;
  }

 private:
  Rule rule_;
};

}  // namespace

std::vector<std::string> built_in_reward_names() {
  std::vector<std::string> names(rules.size());
  std::ranges::transform(rules, names.begin(), [](const Entry& entry) { return std::string(entry.first); });
  return names;
}

std::unique_ptr<RewardSource> built_in_reward(const std::string& name, const RewardOptions& options, int64_t longest,
                                              const Job& job) {
  const auto* const found = std::ranges::find(rules, name, &Entry::first);
  if (found == rules.end()) return nullptr;
  auto source = std::make_unique<BuiltIn>(found->second({options, longest, job}));
  source->name = name;
  return source;
}

}  // namespace burnish
