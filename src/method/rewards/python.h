#pragma once

#include "method/rewards/source.h"

namespace burnish {

/// TRL's names for the rewards that Math-Verify judges. They run in the worker, like a function of the user's.
inline const std::vector<std::string> math_verify_rewards = {"accuracy_reward", "reasoning_accuracy_reward"};
bool needs_math_verify(const std::string& spec);

/// Whether it is one of those, has the form "FILE.py:NAME" or "package.module.NAME", or is "caller:NAME" of the Python
/// package.
bool names_python_function(const std::string& spec);

/// The user's functions, in one worker process of the leading rank or in the program that drives the job. They are
/// loaded now, and one that cannot be is an InputError. One that fails later is a CleanFailure.
std::vector<std::unique_ptr<RewardSource>> python_rewards(const std::vector<std::string>& specs,
                                                          const RewardOptions& options, const Job& job);

}  // namespace burnish
