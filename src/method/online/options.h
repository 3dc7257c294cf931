#pragma once

#include "data/examples/prompts.h"
#include "method/rewards/source.h"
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
  bool shuffles = true;
  bool logs_all = false;
  std::optional<int64_t> samples_shown;

  /// `length_name` is the method's own name for the limit on a completion's tokens. One whose `data` has no
  /// rewards has no reference either.
  void declare(OptionTable& table, const std::string& length_name);

  /// Settles the shared options that an online method takes differently.
  void settle(const Invocation& call, TrainingOptions& options) const;
};

}  // namespace burnish
