#pragma once

#include <memory>
#include <string>
#include <vector>

#include "method/online/rollout.h"
#include "train/job.h"

namespace burnish {

struct RewardOptions {
  std::string model;
  std::vector<std::string> functions;
  std::vector<double> weights;
  std::string answer_column;
  std::string format;
  int64_t target_length = 0;
  std::string python = "python3";
  double timeout = 600;
  /// No option: whether a reward model from elsewhere reads a text as TRL's GRPO gives it, with no BOS or EOS.
  bool passes_bare_text = true;

  void declare(OptionTable& table);
};

/// What a reward may want to know of the run.
struct RewardContext {
  int64_t steps_done = 0;
  int64_t total_steps = 0;
};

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

  /// The model that it needs, if any, until that is loaded.
  [[nodiscard]] virtual const ModelSpec* model() const { return nullptr; }
  virtual void load(const ExecutionPlan& /*plan*/, const Policy& /*policy*/) {}
  virtual RewardColumn judge(Rollouts rollouts, const RewardContext& context) = 0;
};

}  // namespace burnish
