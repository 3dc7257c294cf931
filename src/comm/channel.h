#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "comm/socket.h"

namespace burnish {

/// Lines of text to and from another process.
class Channel {
 public:
  explicit Channel(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  /// A channel, and the socket at its other end.
  static std::pair<Channel, Descriptor> open();

  /// Needs a socket. A line to a process that has gone is lost, which `receive` then finds out.
  void send(std::string line);

  /// The next line; none when it has not come whole within the time, or when no more will.
  std::optional<std::string> receive(int milliseconds);

  [[nodiscard]] bool has_ended() const { return !descriptor_.is_open() && received_.empty(); }

 private:
  Descriptor descriptor_;
  std::string received_;
  /// How much of that has no line end.
  size_t searched_ = 0;
};

}  // namespace burnish
