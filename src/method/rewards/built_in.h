#pragma once

#include "method/rewards/source.h"

namespace burnish {

std::vector<std::string> built_in_reward_names();

/// Null when there is none of that name. Throws InputError when the options or the job's rows lack what it needs.
/// `longest` is the limit on a completion's tokens.
std::unique_ptr<RewardSource> built_in_reward(const std::string& name, const RewardOptions& options, int64_t longest,
                                              const Job& job);

}  // namespace burnish
