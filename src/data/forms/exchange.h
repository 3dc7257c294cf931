#pragma once

#include <string>
#include <variant>
#include <vector>

#include "data/forms/conversation.h"

// The many ways in which rows write a prompt and its answers, brought to one. A bad row is an InputError.

namespace burnish {

using Passage = std::variant<std::string, Conversation>;

/// A prompt and its answers: all text, or all chats.
struct Exchange {
  /// Empty when the row names no prompt and its answers start differently.
  Passage prompt;
  /// The prompt followed by each answer.
  std::vector<Passage> wholes;
};

/// Whether a row is meant as a pair, though it may be a bad one.
bool is_pair(const Json& row);

/// "chosen", then "rejected". Their prompt is "prompt", a conversation beside them, or the start that they share.
Exchange read_pair(const Json& row);

/// "prompt" and "completion", or a conversation whose last turn is the answer.
Exchange read_answer(const Json& row);

}  // namespace burnish
