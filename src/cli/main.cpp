#include <cstdio>
#include <cstdlib>
#include <iostream>

#include <unistd.h>

#include "cli/program.h"

int main(int argc, char** argv) {
  burnish::prepare_program();
  // Standard output is for results alone, and the Gloo of libtorch 2.10 reports its connections to std::cout.
  std::ostream results(std::cout.rdbuf(nullptr));
  burnish::Console console(burnish::Screen::of(results, STDOUT_FILENO), burnish::Screen::of(std::cerr, STDERR_FILENO));
  const int status = burnish::run_program({argv + 1, argv + argc}, console);
#ifndef BURNISH_SANITIZED
  // libtorch would spend a fifth of a second on unregistering its operators.
  results.flush();
  std::fflush(nullptr);
  std::_Exit(status);
#else
  return status;
#endif
}
