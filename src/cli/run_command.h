#pragma once

#include <span>
#include <string>

#include "cli/command_table.h"
#include "io/files/files.h"

namespace burnish {

/// Reads a command's options from the arguments after its name. Then runs it here, as one of a launcher's ranks, or on
/// ranks that it starts as processes of `program`. Returns the exit status, or throws what
/// it has not reported.
int run_command(const CommandEntry& entry, std::span<const std::string> arguments, Console& console,
                const Path& program);

}  // namespace burnish
