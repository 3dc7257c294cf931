#pragma once

#include <string>
#include <vector>

#include "core/options.h"

namespace burnish::compat {

/// What the launchers' configs came to, for the user to see.
struct ConfigSummary {
  /// Empty without a config.
  std::string note;
  std::vector<std::string> without_effect;
};

/// Declares the options that bring in the configs of accelerate, DeepSpeed and FSDP, and the launchers' flags.
void declare_launcher_options(OptionTable& table);

/// Reads those, once the job's own settings are in the table, and sets the options that the job left open. `ranks` is
/// how many another launcher started, or 1. A job that `computes` must have the devices it asks for.
[[nodiscard]] ConfigSummary apply_launcher_options(OptionTable& table, int ranks, bool computes);

}  // namespace burnish::compat
