#pragma once

#include <functional>

#include "cli/ranks/environment.h"
#include "cli/ranks/launch_options.h"
#include "report/console.h"

namespace burnish {

/// Joins the other ranks, does this one's work, and returns the job's exit status, having seen to it that one process
/// says why. Only rank 0's console stays on.
///
/// When the job fails, this ends the process and does not return: the work may be in a kernel, or waiting for a rank
/// that is gone.
int run_as_rank(const Assignment& assignment, const LaunchOptions& options, Console& console,
                const std::function<void(const World&)>& work);

/// For a failure before this rank could meet the others. Those on its machine will have met with the same, so only the
/// first says it. Returns the exit status.
int fail_alone(const Assignment& assignment, const Ending& failure, Console& console);

}  // namespace burnish
