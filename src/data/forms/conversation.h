#pragma once

#include <string>
#include <vector>

#include "io/formats/json.h"

// The one normal form of a chat, for every method. chat_forms.h reads it from rows, and chat_writer.h renders it.

namespace burnish {

constexpr std::string_view think_tag = "<think>";
constexpr std::string_view end_think_tag = "</think>";

/// Whether the `end_think_tag` at this place stands between quotes, so that the text only speaks of it.
bool is_quoted_end_tag(std::string_view text, size_t at);

struct Reasoning {
  std::string text;
  /// Whether the row has it between tags at the start of the content, and not in a field of its own.
  bool is_inline = false;
  /// What stands before and after it there.
  std::string opening = "<think>\n";
  std::string closing = "\n</think>\n\n";
};

struct ToolCall {
  std::string name;
  /// An object.
  Json arguments;
  std::string id;
};

struct Message {
  std::string role;
  /// Text. A tool's result may be any data.
  Json content = "";
  Reasoning reasoning;
  std::vector<ToolCall> tool_calls;
  /// False when the row gives it a weight of 0.
  bool is_trained = true;
  /// Its other keys, which a template may read.
  Json others = Json::object();

  [[nodiscard]] bool is_assistant() const { return role == "assistant"; }
  /// As OpenAI and chat templates write a message.
  [[nodiscard]] Json json() const;
  bool operator==(const Message& other) const;
};

using Messages = std::vector<Message>;

struct Conversation {
  Messages messages;
  /// A list of tools in OpenAI's form, or null.
  Json tools;
  /// Further variables for the template, such as "enable_thinking".
  Json variables = Json::object();

  /// The first role that stock templates do not know; empty when there is none.
  [[nodiscard]] std::string unusual_role() const;
  /// Its first `count` messages.
  [[nodiscard]] Conversation first(size_t count) const;
  /// The same, with more messages at its end.
  [[nodiscard]] Conversation followed_by(const Messages& more) const;
};

Json json_of(const Messages& messages);

}  // namespace burnish
