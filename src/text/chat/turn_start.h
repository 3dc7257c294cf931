#pragma once

#include <optional>
#include <string_view>

namespace burnish::chat {

/// The part of a rendered chat in which an assistant's header lies. Offsets ascend in this order.
struct HeaderSearch {
  /// The chat up to the end of the assistant's pass.
  std::string_view text;
  /// Where the data of the messages before it ends.
  size_t from;
  /// Where its pass begins.
  size_t pass;
  /// Where its own data begins.
  size_t data;
};

/// Where the model would start to write. `prompt` is what the template puts after the last data of the messages before,
/// when asked for a generation prompt: their end marker, then the header, then perhaps an opening such as `<think>`
/// that a finished turn does not repeat. None when the turn does not carry that header.
std::optional<size_t> find_turn_start(const HeaderSearch& search, std::string_view prompt);

}  // namespace burnish::chat
