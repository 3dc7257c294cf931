#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/conversation.h"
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

/// The first key of a message that holds text, is no part of the normal form, and is not metadata. Empty for none.
std::string unknown_key_of(const Message& message);

}  // namespace burnish
