#pragma once

#include <string>
#include <vector>

#include "report/console.h"

namespace burnish {

/// Sets up what belongs to the whole process: signals, threads and memory.
void prepare_program();

/// Runs a command line, given without the program's name. Reports any failure, and returns the exit status:
/// 0 done, 2 bad input, 1 any other failure, 128 + N after signal N.
int run_program(const std::vector<std::string>& arguments, Console& console);

}  // namespace burnish
