#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/command_table.h"

namespace burnish {

/// What a command line comes to, in Burnish's own commands and options.
struct Request {
  const CommandEntry* command = nullptr;
  std::vector<Setting> settings;
  std::vector<std::string> without_effect;
  /// Sentences on where Burnish trains otherwise than the tool that the job was written for.
  std::vector<std::string> remarks;
};

/// Reads LLaMA-Factory's "[FILE.yaml] [key=value ...] [--key value ...]", for `train` or a command such as `plan
/// train`.
Request translate_job(const CommandEntry& asked, std::span<const std::string> arguments);

}  // namespace burnish
