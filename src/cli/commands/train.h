#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/command_table.h"

namespace burnish::factory {

/// A LLaMA-Factory job as one of Burnish's own.
struct Restatement {
  const CommandEntry* command = nullptr;
  std::vector<Setting> settings;
  std::vector<std::string> without_effect;
  /// Sentences on where Burnish trains otherwise.
  std::vector<std::string> remarks;
};

/// Reads "[FILE.yaml] [key=value ...] [--key value ...]" for `train`, or for a command such as `plan train`.
Restatement restate(const CommandEntry& asked, std::span<const std::string> arguments);

}  // namespace burnish::factory
