#pragma once

#include "data/examples/prompts.h"
#include "method/agents/toolbox.h"
#include "method/rewards/source.h"
#include "objective/importance.h"
#include "train/reference/reference_files.h"
#include "train/stops.h"

namespace burnish {

/// What all online methods have in common.
struct OnlineOptions {
  PromptDataOptions data;
  Sampling sampling;
  StopOptions stops;
  RewardOptions rewards;
  ReferenceOptions reference;
  AgentOptions agent;
  ImportanceOptions importance;
  double entropy_weight = 0;
  /// As JSON.
  std::string generation_settings;
  bool shuffles = true;
  bool logs_all = false;
  std::optional<int64_t> samples_shown;

  /// `length_name` is the method's own name for the limit on a completion's tokens. One whose `data` has no
  /// rewards has no reference or tools either.
  void declare(OptionTable& table, const std::string& length_name);

  /// Loads the tools and environments, and has the prompts offer them. Null when there are none.
  std::shared_ptr<Toolbox> load_tools(PythonHosts& hosts, const Invocation& call);

  /// Settles the shared options that an online method takes differently.
  void settle(const Invocation& call, TrainingOptions& options);
};

}  // namespace burnish
