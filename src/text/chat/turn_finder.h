#pragma once

#include <optional>
#include <string>

#include "text/chat/renderer.h"
#include "text/chat_template.h"

namespace burnish::chat {

/// What a template writes to end an assistant's turn that a user answers, such as `<|im_end|>`. It is empty when the
/// template writes nothing, and none when the template refuses such a chat.
std::optional<std::string> find_end_marker(const Renderer& renderer);

/// Renders a chat and locates the assistant's turns, as docs/chat-templates.md describes. The text of the messages is
/// never searched, so nothing in it can mislead. Throws InputError when a turn cannot be located with confidence.
RenderedChat find_turns(const Renderer& renderer, const std::optional<std::string>& end_marker, const Chat& chat);

}  // namespace burnish::chat
