#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "data/answers/answers.h"
#include "data/answers/thought.h"
#include "method/rewards/solutions.h"
#include "method/rewards/source.h"
#include "text/tokenizer/regex.h"

namespace burnish {
namespace {

using Rule = std::function<double(const Trajectory&)>;

struct RuleSetup {
  const RewardOptions& options;
  int64_t longest;
  const Job& job;
};

std::string with_thought_tags(const Trajectory& rollout, const Tokenizer& tokenizer) {
  return answers::with_thought_tags(rollout.text, rollout.before_answer(), rollout.answer(), tokenizer);
}

Rule accuracy(const RuleSetup& setup) {
  const std::string& column = setup.options.answer_column;
  check_solutions(setup.job.data, column, "accuracy");
  return [column, tokenizer = setup.job.formatter.tokenizer()](const Trajectory& rollout) -> double {
    const std::optional<std::string> solution = solution_of(row_of(rollout), column);
    if (!solution) return NAN;
    return same_final_answer(with_thought_tags(rollout, tokenizer), *solution, rollout.ended) ? 1 : 0;
  };
}

Rule format(const RuleSetup& setup) {
  if (setup.options.format.empty()) {
    throw InputError("the reward format has no pattern.", "Pass --reward_format with a regular expression.");
  }
  try {
    return [regex = tokenizer::Regex::perl(setup.options.format)](const Trajectory& rollout) {
      return regex.occurs_in(rollout.text) ? 1 : 0;
    };
  } catch (const InputError& error) {
    throw error.at("reward_format");
  }
}

Rule think_format(const RuleSetup& setup) {
  return [tokenizer = setup.job.formatter.tokenizer()](const Trajectory& rollout) {
    return answers::has_one_leading_thought(with_thought_tags(rollout, tokenizer)) ? 1 : 0;
  };
}

Rule length(const RuleSetup& setup) {
  return
      [target = setup.options.target_length, longest = static_cast<double>(setup.longest)](const Trajectory& rollout) {
        return static_cast<double>(-std::abs(rollout.target_count() - target)) / longest;
      };
}

/// DAPO's (Yu et al., 2025), with the lengths that TRL's command line fixes.
Rule soft_overlong(const RuleSetup& /*setup*/) {
  return [](const Trajectory& rollout) {
    return std::clamp((1024 - static_cast<double>(rollout.completion().size())) / 256, -1.0, 0.0);
  };
}

using Entry = std::pair<std::string_view, Rule (*)(const RuleSetup&)>;
constexpr std::array<Entry, 5> rules = {{{"accuracy", accuracy},
                                         {"format", format},
                                         {"length", length},
                                         {"think_format_reward", think_format},
                                         {"get_soft_overlong_punishment", soft_overlong}}};

class BuiltIn final : public RewardSource {
 public:
  explicit BuiltIn(Rule rule) : rule_(std::move(rule)) {}

  RewardColumn score(Executor& /*run*/, Trajectories rollouts) override {
    RewardColumn found;
    for (const Trajectory& rollout : rollouts) found.rewards.push_back(rule_(rollout));
    return found;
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
