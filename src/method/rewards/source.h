#pragma once

#include <memory>
#include <string>
#include <vector>

#include "method/python/python_host.h"
#include "objective/trajectory.h"
#include "train/method.h"
#include "train/stops.h"

namespace burnish {

struct RewardOptions {
  std::string model;
  std::vector<std::string> functions;
  std::vector<double> weights;
  std::string answer_column;
  std::string format;
  int64_t target_length = 0;
  /// The settings of open-r1's rewards.
  std::string code_language = "python";
  int64_t repetition_n_grams = 3;
  double repetition_max_penalty = -1;
  int64_t cosine_max_len = 1000;
  double cosine_min_value_wrong = 0;
  double cosine_max_value_wrong = -0.5;
  double cosine_min_value_correct = 0.5;
  double cosine_max_value_correct = 1;
  PythonOptions python;
  /// No option: whether a reward model from elsewhere reads a text as TRL's GRPO gives it, with no BOS or EOS.
  bool passes_bare_text = true;

  void declare(OptionTable& table);
};

/// What a reward is made from.
struct RewardSetup {
  const RewardOptions& options;
  /// The limit on a completion's tokens.
  int64_t longest;
  /// A reward model joins its models.
  Job& job;
  /// The prompts, and the command whose table has the options. A task has others than its job.
  const Splits& data;
  const Invocation& call;
  /// As PromptForm has them.
  Json tools;
  const StopOptions& stops;
};

/// The row of its prompt, which has "prompt" as text or as messages.
inline Json row_of(const Trajectory& trajectory) { return Json::parse(trajectory.example.record); }

/// Those that follow a prompt which is a chat.
inline Json messages_of(const Trajectory& trajectory) {
  if (!trajectory.messages.empty()) return Json::parse(trajectory.messages);
  return Json::array({{{"role", "assistant"}, {"content", trajectory.text}}});
}

struct RewardColumn {
  /// One for each rollout; NaN where the reward does not apply.
  std::vector<double> rewards;
  /// What it asks to have logged: numbers, and a list for each further column of the log of completions.
  Metrics metrics;
  Json columns = Json::object();
};

/// One kind of reward. Every rank calls it alike, and gets the same.
class RewardSource {
 public:
  virtual ~RewardSource() = default;

  std::string name;

  /// Only such a source bears on a plan, so a dry run calls no other.
  [[nodiscard]] virtual bool is_model() const { return false; }
  virtual RewardColumn score(Executor& run, Trajectories rollouts) = 0;
};

std::vector<std::string> built_in_reward_names();

/// Null when there is none of that name. Throws InputError when the options or the rows lack what it needs.
std::unique_ptr<RewardSource> built_in_reward(const std::string& name, const RewardSetup& setup);

/// A reward model, by its folder or hub name. It reads each rollout as text, through its own tokenizer and template,
/// in the form in which `burnish reward` trains and `burnish score` scores.
std::unique_ptr<RewardSource> model_reward(const std::string& name, const RewardSetup& setup);

}  // namespace burnish
