#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/error.h"
#include "io/json.h"
#include "text/chat_template.h"

// The fields that rows of every method share. A field of the wrong form is an InputError that names it.

namespace burnish {

/// The error for a field that is missing or is not `wanted`.
InputError wrong_field(const Json& object, std::string_view key, std::string_view wanted);

/// `the columns "a", "b"`, for a message.
std::string columns_of(const Json& row);

/// The error for a row that has none of the `accepted` forms. It lists the row's columns.
InputError unknown_form(const Json& row, std::string_view accepted);

const std::string& text_field(const Json& row, std::string_view key);

Json chat_message(std::string_view role, std::string_view content);

/// Whether a field that may hold text or messages holds messages.
bool holds_messages(const Json& row, std::string_view key);

/// A list of messages as chat templates expect it: each with a "role", with text as its "content", and without the
/// null keys that table formats add. ShareGPT's "from" and "value" are translated.
Json messages_field(const Json& row, std::string_view key);

/// An answer as a list of messages. It may also be written as one message, or as the text of the assistant's.
Json answer_field(const Json& row, std::string_view key);

/// Alpaca's list of [question, answer] pairs, as messages.
Json history_field(const Json& row, std::string_view key);

/// Alpaca's instruction and input, joined as in LLaMA-Factory.
std::string joined_question(const std::string& instruction, const std::string& input);

/// These messages, with the row's "tools" and "chat_template_kwargs".
Chat chat_of(const Json& row, Json messages);

/// The same for the messages under `key`.
Chat chat_field(const Json& row, std::string_view key);

/// The key under which a row holds a whole conversation: "messages", or ShareGPT's "conversations".
std::optional<std::string_view> conversation_key(const Json& row);

/// The first role of a chat that is none of those that stock templates know.
std::optional<std::string> unusual_role(const Chat& chat);

}  // namespace burnish
