#include "cli/driver.h"

#include <csignal>
#include <cstdlib>
#include <thread>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

namespace burnish {
namespace {

/// The number of an inherited socket, and whether the driver leads the loop.
constexpr const char* socket_variable = "BURNISH_DRIVER";
constexpr const char* loop_variable = "BURNISH_OPEN_LOOP";

std::optional<int> driver_socket() {
  const char* text = std::getenv(socket_variable);
  return text == nullptr ? std::nullopt : std::optional(static_cast<int>(std::strtol(text, nullptr, 10)));
}

}  // namespace

std::optional<Driver> take_driver() {
  const std::optional<int> socket = driver_socket();
  if (!socket) return std::nullopt;
  const bool leads_loop = std::getenv(loop_variable) != nullptr;
  // What a reward function starts must not take it for its own.
  ::fcntl(*socket, F_SETFD, FD_CLOEXEC);
  ::unsetenv(socket_variable);
  ::unsetenv(loop_variable);
  return Driver{Channel(Descriptor(*socket)), leads_loop};
}

void stop_when_driver_goes() {
  const std::optional<int> socket = driver_socket();
  if (!socket) return;
  std::thread([copy = ::fcntl(*socket, F_DUPFD_CLOEXEC, 0)] {
    pollfd gone{copy, POLLRDHUP};
    while (::poll(&gone, 1, -1) <= 0) continue;
    ::kill(::getpid(), SIGTERM);
  }).detach();
}

}  // namespace burnish
