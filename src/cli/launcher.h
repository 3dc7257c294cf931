#pragma once

#include <span>
#include <string>

#include "cli/launch_options.h"
#include "comm/ending.h"
#include "io/files.h"
#include "report/console.h"

namespace burnish {

/// Starts this machine's ranks as processes of `program`, each on its share of the cores, and returns how the job
/// ended once all are gone. Their output goes to the console's streams, and a stop signal is passed on to them.
Ending launch(const Path& program, std::span<const std::string> arguments, const LaunchOptions& options,
              Console& console);

}  // namespace burnish
