#pragma once

#include "method/rewards/source.h"

namespace burnish {

/// TRL's names for the rewards that Math-Verify judges. They run in the worker, like a function of the user's.
inline const std::vector<std::string> math_verify_rewards = {"accuracy_reward", "reasoning_accuracy_reward"};
bool needs_math_verify(const std::string& spec);

/// The user's functions. They are loaded now, and one that cannot be is an InputError. One that fails later is a
/// CleanFailure. Those in files run where the job's `environments` are, if it has any.
std::vector<std::unique_ptr<RewardSource>> python_rewards(const std::vector<std::string>& specs,
                                                          const RewardOptions& options, const Splits& data,
                                                          PythonHosts& hosts, PythonHost* environments);

/// What `get_reward` says in the environments of the class with this name.
std::unique_ptr<RewardSource> environment_reward(const std::string& name, PythonHost& host);

/// What Python's functions get as the trainer's state.
Json trainer_state(const Executor& run);

}  // namespace burnish
