#pragma once

#include <optional>
#include <string>

#include "text/chat/renderer.h"
#include "text/chat_template.h"

namespace burnish::chat {

/// How a template frames an assistant's turn, learnt once from how it renders `sample_chat`.
struct TurnFormat {
  /// What ends the turn, such as `<|im_end|>`. Empty when the template writes nothing there, and none when unknown.
  std::optional<std::string> end_marker;
  /// The header, if the template has no generation prompt to show it.
  std::string unprompted_header;
};

TurnFormat learn_turn_format(const Renderer& renderer);

/// A user's message, an answer, and the user again.
Chat sample_chat();

/// Locates the assistant's turns in the `output` for a chat, as docs/chat-templates.md describes. The text of the
/// messages is never searched, so nothing in it can mislead. Throws InputError when a turn cannot be located with
/// confidence.
RenderedChat find_turns(const Renderer& renderer, const TurnFormat& format, const Chat& chat, jinja::Output output);

}  // namespace burnish::chat
