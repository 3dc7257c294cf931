#pragma once

#include <string>
#include <vector>

#include "io/files/files.h"
#include "report/console.h"

namespace burnish {

/// Sets up what belongs to the whole process: signals, threads and memory.
void prepare_program();

/// The file that this process was started from.
Path this_program();

/// Runs a command line, given without the program's name. Reports any failure, and returns the exit status:
/// 0 done, 2 bad input, 1 any other failure, 128 + N after signal N.
/// To start ranks, it runs `program` with the same arguments.
int run_program(const std::vector<std::string>& arguments, Console& console, const Path& program = this_program());

}  // namespace burnish
