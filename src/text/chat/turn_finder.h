#pragma once

#include "text/chat/renderer.h"
#include "text/chat/turn_format.h"
#include "text/chat_template.h"

namespace burnish::chat {

/// Locates the assistant's turns in the `output` for a chat, as docs/chat-templates.md describes. The text of the
/// messages is never searched, so nothing in it can mislead. Throws InputError when a turn cannot be located with
/// confidence.
RenderedChat find_turns(const Renderer& renderer, const TurnFormat& format, const Chat& chat, jinja::Output output);

}  // namespace burnish::chat
