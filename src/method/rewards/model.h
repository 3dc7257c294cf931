#pragma once

#include "method/rewards/source.h"

namespace burnish {

/// A reward model, by its folder or hub name. It reads each rollout as text, through its own tokenizer and template,
/// in the form in which `burnish reward` trains and `burnish score` scores. Reads no weight.
std::unique_ptr<RewardSource> model_reward(const std::string& name, const RewardOptions& options, const Job& job);

}  // namespace burnish
