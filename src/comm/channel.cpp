#include "comm/channel.h"

#include <array>
#include <cerrno>
#include <cstring>

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include "core/error.h"

namespace burnish {

std::pair<Channel, Descriptor> Channel::open() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error(fmt::format("no socket can be opened: {}.", std::strerror(errno)), "Raise the limit on open files.");
  }
  return {Channel(Descriptor(ends[0])), Descriptor(ends[1])};
}

void Channel::send(std::string line) {
  line += '\n';
  for (std::string_view left = line; !left.empty();) {
    const ssize_t sent = ::send(descriptor_.get(), left.data(), left.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) left.remove_prefix(sent);
  }
}

std::optional<std::string> Channel::receive(int milliseconds) {
  size_t end = 0;
  while ((end = received_.find('\n', searched_)) == std::string::npos && descriptor_.is_open()) {
    searched_ = received_.size();
    if (pollfd ready{descriptor_.get(), POLLIN}; ::poll(&ready, 1, milliseconds) <= 0) return std::nullopt;
    descriptor_.read_into(received_);
  }
  if (received_.empty()) return std::nullopt;
  std::string line = received_.substr(0, end);
  received_.erase(0, line.size() + 1);
  searched_ = 0;
  return line;
}

}  // namespace burnish
