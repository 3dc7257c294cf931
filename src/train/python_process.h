#pragma once

#include <string>

#include <sys/wait.h>
#include <unistd.h>

#include "comm/socket.h"
#include "core/os/child.h"

namespace burnish {

/// A worker that runs `source` in the user's interpreter, with the number of `socket` as its argument.
inline Child::Plan python_process(const std::string& python, const char* source, const Descriptor& socket) {
  // The working folder is off the path: a file there could hide a standard module.
  constexpr const char* bootstrap =
      "import sys; sys.path[:] = filter(None, sys.path); exec(compile(sys.argv.pop(1), 'worker', 'exec'))";
  // What it prints must stay out of the results.
  return {.words = {"/usr/bin/env", "--", python, "-u", "-c", bootstrap, source, std::to_string(socket.get())},
          .environment = this_environment(),
          .out = STDERR_FILENO,
          .shared = {socket.get()},
          .detached = true};
}

/// Whether its wait status says that there is no such interpreter.
inline bool could_not_start(int status) {
  return WIFEXITED(status) && (WEXITSTATUS(status) == 126 || WEXITSTATUS(status) == 127);
}

}  // namespace burnish
