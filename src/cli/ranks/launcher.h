#pragma once

#include <string>
#include <vector>

#include "cli/ranks/launch_options.h"
#include "comm/ending.h"
#include "report/console.h"

namespace burnish {

/// Starts this machine's ranks with `words` as their program and arguments, each on its share of the cores, and returns
/// how the job ended once all are gone. Their output goes to the console's streams, and a stop signal is passed on to
/// them.
Ending launch(std::vector<std::string> words, const LaunchOptions& options, const Console& console);

}  // namespace burnish
