#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>

#include "data/answers/answers.h"
#include "data/answers/matching.h"
#include "data/answers/style.h"
#include "data/answers/thought.h"
#include "method/rewards/reference_answers.h"
#include "method/rewards/solutions.h"
#include "method/rewards/source.h"
#include "text/jinja/unicode.h"
#include "text/tokenizer/regex.h"

namespace burnish {
namespace {

using Rule = std::function<double(const Trajectory&)>;

std::string with_thought_tags(const Trajectory& rollout, const Tokenizer& tokenizer) {
  return answers::with_thought_tags(rollout.text, rollout.before_answer(), rollout.answer(), tokenizer);
}

Rule accuracy(const RewardSetup& setup) {
  const std::string& column = setup.options.answer_column;
  check_solutions(setup.data, column, "accuracy");
  return [column, tokenizer = setup.job.formatter.tokenizer()](const Trajectory& rollout) -> double {
    const std::optional<std::string> solution = solution_of(row_of(rollout), column);
    if (!solution) return NAN;
    // A call is no answer, though its arguments may spell one.
    if (!member(messages_of(rollout).back(), "tool_calls").empty()) return 0;
    return same_final_answer(with_thought_tags(rollout, tokenizer), *solution, rollout.ended) ? 1 : 0;
  };
}

Rule occurs(const std::string& pattern, const char* option) {
  try {
    return [regex = tokenizer::Regex::perl(pattern)](const Trajectory& rollout) {
      return regex.occurs_in(rollout.text) ? 1 : 0;
    };
  } catch (const InputError& error) {
    throw error.at(option);
  }
}

/// open-r1's form of a completion: a thought and then an answer, between tags on lines of their own.
std::string tagged_pattern(const std::string& answer) {
  return R"((?m)\A<think>\n.*?\n</think>\n<answer>\n)" + answer + R"(\n</answer>$)";
}

Rule format(const RewardSetup& setup) {
  return occurs(setup.options.format.empty() ? tagged_pattern(".*?") : setup.options.format, "reward_format");
}

Rule code_format(const RewardSetup& setup) {
  return occurs(tagged_pattern(R"(.*?```\Q)" + setup.options.code_language + R"(\E.*?```.*?)"), "code_language");
}

template <auto Measure>
Rule of_text(const RewardSetup& /*setup*/) {
  return [](const Trajectory& rollout) { return Measure(rollout.text); };
}

Rule repetition_penalty(const RewardSetup& setup) {
  return [words = setup.options.repetition_n_grams, most = setup.options.repetition_max_penalty](
             const Trajectory& rollout) { return most * answers::repeated_share(rollout.text, words); };
}

/// Yeo et al., 2025: from the value of a short answer to that of a long one, along half a cosine.
Rule cosine(const RewardSetup& setup) {
  return [is_right = accuracy(setup), options = setup.options](const Trajectory& rollout) {
    const double right = is_right(rollout);
    const double brief = right == 1 ? options.cosine_max_value_correct : options.cosine_min_value_wrong;
    const double lengthy = right == 1 ? options.cosine_min_value_correct : options.cosine_max_value_wrong;
    const double progress =
        static_cast<double>(jinja::unicode::length(rollout.text)) / static_cast<double>(options.cosine_max_len);
    return std::isnan(right) ? right : std::lerp(lengthy, brief, (1 + std::cos(std::numbers::pi * progress)) / 2);
  };
}

Rule think_format(const RewardSetup& setup) {
  return [tokenizer = setup.job.formatter.tokenizer()](const Trajectory& rollout) {
    return answers::has_one_leading_thought(with_thought_tags(rollout, tokenizer)) ? 1 : 0;
  };
}

Rule length(const RewardSetup& setup) {
  return
      [target = setup.options.target_length, longest = static_cast<double>(setup.longest)](const Trajectory& rollout) {
        return static_cast<double>(-std::abs(rollout.target_count() - target)) / longest;
      };
}

/// DAPO's (Yu et al., 2025), with the lengths that TRL's command line fixes.
Rule soft_overlong(const RewardSetup& /*setup*/) {
  return [](const Trajectory& rollout) {
    return std::clamp((1024 - static_cast<double>(rollout.completion().size())) / 256, -1.0, 0.0);
  };
}

template <auto Match>
Rule same_text(const RewardSetup& setup) {
  return [judge = ReferenceAnswers(setup, ReferenceAnswers::Kind::text)](const Trajectory& rollout) -> double {
    const std::vector<std::string> texts = judge.texts_of(row_of(rollout));
    const std::string said = judge.reply_of(rollout).content;
    double best = NAN;
    for (const std::string& text : texts) best = std::fmax(best, Match(said, text));
    return best;
  };
}

template <auto Match>
Rule same_calls(const RewardSetup& setup) {
  return [judge = ReferenceAnswers(setup, ReferenceAnswers::Kind::calls)](const Trajectory& rollout) -> double {
    const std::optional<std::vector<ToolCall>> calls = judge.calls_of(row_of(rollout));
    return calls ? Match(judge.reply_of(rollout).tool_calls, *calls) : NAN;
  };
}

Rule valid_calls(const RewardSetup& setup) {
  return [judge = ReferenceAnswers(setup, ReferenceAnswers::Kind::any_calls)](const Trajectory& rollout) -> double {
    const Json row = row_of(rollout);
    const std::vector<ToolCall> made = judge.reply_of(rollout).tool_calls;
    if (!made.empty()) return answers::fit_their_tools(made, judge.tools_of(row)) ? 1 : 0;
    const std::optional<std::vector<ToolCall>> wanted = judge.calls_of(row);
    return wanted && wanted->empty() ? NAN : 0;
  };
}

using Entry = std::pair<std::string_view, Rule (*)(const RewardSetup&)>;
constexpr std::array<Entry, 16> rules = {{{"accuracy", accuracy},
                                          {"format", format},
                                          {"length", length},
                                          {"exact_match", same_text<answers::exact_match>},
                                          {"normalized_match", same_text<answers::normalized_match>},
                                          {"rouge_l", same_text<answers::rouge_l>},
                                          {"tool_call_valid", valid_calls},
                                          {"tool_call_name", same_calls<answers::same_names>},
                                          {"tool_call_arguments", same_calls<answers::same_arguments>},
                                          {"tag_count", of_text<answers::tag_share>},
                                          {"reasoning_steps", of_text<answers::step_share>},
                                          {"repetition_penalty", repetition_penalty},
                                          {"cosine", cosine},
                                          {"code_format", code_format},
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

std::unique_ptr<RewardSource> built_in_reward(const std::string& name, const RewardSetup& setup) {
  const auto* const found = std::ranges::find(rules, name, &Entry::first);
  if (found == rules.end()) return nullptr;
  auto source = std::make_unique<BuiltIn>(found->second(setup));
  source->name = name;
  return source;
}

}  // namespace burnish
