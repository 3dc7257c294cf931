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

/// Reads "[FILE.yaml] [key=value ...] [--key value ...]" for `train` or a command such as `plan train`. A job with a
/// base_model is Axolotl's, and any other LLaMA-Factory's.
Request translate_job(const CommandEntry& asked, std::span<const std::string> arguments);

/// Reads the job of a method's own command, which may be a recipe of the alignment handbook or of open-r1.
Request read_job(const CommandEntry& asked, std::span<const std::string> arguments);

}  // namespace burnish
