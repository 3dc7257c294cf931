#pragma once

#include <string>
#include <vector>

#include "cli/ranks/launch_options.h"
#include "comm/ending.h"
#include "io/files/files.h"
#include "report/console.h"

namespace burnish {

/// How often a job is started again after a rank has died, and the folder from which it then goes on.
struct Restarts {
  int64_t most = 0;
  Path folder;
};

/// Starts this machine's ranks with `words` as their program and arguments, each on its share of the cores, and returns
/// how the job ended once all are gone. Their output goes to the console's streams, and a stop signal is passed on to
/// them.
Ending launch(std::vector<std::string> words, const LaunchOptions& options, const Restarts& restarts, Console& console);

}  // namespace burnish
