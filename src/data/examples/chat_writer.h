#pragma once

#include <vector>

#include "core/error.h"
#include "data/forms/conversation.h"
#include "text/chat_template.h"

namespace burnish {

/// Renders conversations with a Jinja template. It writes each part as that template reads it, and then checks that
/// every part has reached the text.
class ChatWriter {
 public:
  /// `has_think_tokens` says whether the vocabulary has the tags of a thought.
  ChatWriter(ChatTemplate chat_template, bool has_think_tokens);

  struct Request {
    /// How many of the first messages are only context. The template may shorten the answers among them.
    size_t context = 0;
    /// The first message whose thought must be written, even if the template would cut it.
    size_t thoughts_from = 0;
    bool add_generation_prompt = false;
    bool with_assistant_spans = false;
  };

  struct Written : RenderedChat {
    /// The earlier messages whose thoughts the template has left out.
    std::vector<size_t> dropped_thoughts;
  };

  /// Throws InputError, with the remedy, for any other part that the template leaves out.
  [[nodiscard]] Written write(const Conversation& conversation, const Request& request) const;

 private:
  /// How the template reads a chat.
  struct MessageFormat {
    bool has_reasoning_field = false;
    bool has_text_arguments = false;
    bool needs_call_ids = false;
    /// Whether the field for a thought is a part of the content, as in Ministral 3.
    bool has_thinking_parts = false;
  };

  [[nodiscard]] MessageFormat detect_format() const;
  [[nodiscard]] Chat formatted(Conversation conversation, const MessageFormat& format) const;
  [[nodiscard]] bool mentions(std::string_view word) const;
  void require_tools(const Json& tools, const RenderedChat& rendered) const;

  ChatTemplate template_;
  /// Whether the model can write a thought between tags.
  bool knows_think_tags_;
  MessageFormat format_;
};

/// The error for a thought that the model has no way to write.
InputError cannot_write_thought(size_t message, std::string_view chat_template);

}  // namespace burnish
