#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "data/forms/conversation.h"
#include "text/chat_template.h"

namespace burnish {

/// One text within a message.
struct MessagePart {
  enum class Kind { text, thought, call, other };

  size_t message = 0;
  Kind kind = Kind::text;
  /// Of one that is under another key.
  std::string key;
};

/// The parts of a conversation that did not reach its `rendered` text. A template may escape or rewrite a part, so one
/// that is not found as it stands is put between two marks, and counts as written if `render` writes both. Of an answer
/// among the first `context` messages, any piece will do.
std::vector<MessagePart> parts_left_out(const Conversation& conversation, size_t context, const RenderedChat& rendered,
                                        const std::function<std::string(const Conversation&)>& render);

/// The parts under keys that are no part of the normal form, and are not metadata.
std::vector<MessagePart> parts_under_other_keys(const Messages& messages);

/// The distinct keys of some parts, as words of a command line.
std::string keys_of(std::span<const MessagePart> parts);

}  // namespace burnish
