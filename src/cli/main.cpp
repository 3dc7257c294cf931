#include <iostream>

#include <unistd.h>

#include "cli/program.h"

int main(int argc, char** argv) {
  burnish::prepare_program();
  burnish::Console console(burnish::Screen::of(std::cout, STDOUT_FILENO),
                           burnish::Screen::of(std::cerr, STDERR_FILENO));
  return burnish::run_program({argv + 1, argv + argc}, console);
}
