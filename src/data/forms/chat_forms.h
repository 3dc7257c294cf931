#pragma once

#include <optional>
#include <string_view>

#include "data/forms/conversation.h"

// Where rows keep their chats. A field of the wrong form is an InputError that names it.

namespace burnish {

/// The key under which a row holds a whole conversation: "messages", or ShareGPT's "conversations".
std::optional<std::string_view> conversation_key(const Json& row);

/// Whether a field that may hold text or messages holds messages.
bool holds_messages(const Json& row, std::string_view key);

/// Whether the row has a column that only a chat has a place for. Its prompt is then a user's turn, even if it is text.
bool needs_chat(const Json& row);

Messages messages_field(const Json& row, std::string_view key);

/// An answer may also be written as one message, or as the text of the assistant's.
Messages answer_field(const Json& row, std::string_view key);

/// Alpaca's list of [question, answer] pairs.
Messages history_field(const Json& row, std::string_view key);

/// Alpaca's instruction and input, joined as in LLaMA-Factory.
std::string joined_question(const std::string& instruction, const std::string& input);

/// These messages, with the row's "system", "tools" and "chat_template_kwargs".
Conversation conversation_of(const Json& row, Messages messages);

/// The same for the messages under `key`.
Conversation conversation_field(const Json& row, std::string_view key);

/// The same for a prompt, which may also be the text of a user's turn after the row's "history".
Conversation prompt_field(const Json& row, std::string_view key);

/// Throws InputError when the row has such a column beside plain text that does not hold it.
void refuse_chat_columns(const Json& row, std::string_view text);

}  // namespace burnish
