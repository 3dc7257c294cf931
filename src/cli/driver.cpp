#include "cli/driver.h"

#include <csignal>
#include <cstdlib>
#include <thread>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

namespace burnish {
namespace {

/// The number of an inherited socket, and the driver's role.
constexpr const char* socket_variable = "BURNISH_DRIVER";
constexpr const char* role_variable = "BURNISH_DRIVER_ROLE";

std::optional<int> driver_socket() {
  const char* text = std::getenv(socket_variable);
  return text == nullptr ? std::nullopt : std::optional(static_cast<int>(std::strtol(text, nullptr, 10)));
}

}  // namespace

std::optional<Driver> take_driver() {
  const std::optional<int> socket = driver_socket();
  if (!socket) return std::nullopt;
  const char* const text = std::getenv(role_variable);
  const std::string_view name = text == nullptr ? "" : text;
  using enum Driver::Role;
  const Driver::Role role = name == "leads" ? leads : name == "follows" ? follows : waits;
  // What a reward function starts must not take it for its own.
  ::fcntl(*socket, F_SETFD, FD_CLOEXEC);
  ::unsetenv(socket_variable);
  ::unsetenv(role_variable);
  return Driver{Channel(Descriptor(*socket)), role};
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
