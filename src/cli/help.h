#pragma once

#include <string>

#include "cli/commands.h"

namespace burnish {

/// `burnish --help`.
std::string program_help();

/// `burnish COMMAND --help`.
std::string command_help(const CommandEntry& entry);

/// docs/options.md.
std::string options_reference();

}  // namespace burnish
