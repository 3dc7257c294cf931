#pragma once

#include <span>
#include <string_view>

#include "data/forms/conversation.h"

// How well a reply matches a reference, from 0 to 1.

namespace burnish::answers {

/// But for white space at their ends.
double exact_match(std::string_view said, std::string_view reference);
/// As SQuAD compares (Rajpurkar et al., 2016): without case, punctuation and English articles. A number keeps its sign
/// and its decimal point.
double normalized_match(std::string_view said, std::string_view reference);
/// The F1 of the longest common subsequence of words (Lin, 2004). Each Chinese or Japanese character is a word.
double rouge_l(std::string_view said, std::string_view reference);

// The order of calls does not count, nor that of their arguments.

double same_names(std::span<const ToolCall> made, std::span<const ToolCall> reference);
double same_arguments(std::span<const ToolCall> made, std::span<const ToolCall> reference);

/// Whether each call names one of the tools, and has arguments that its schema allows by `type`, `enum`, `required`,
/// `properties` and `items`.
bool fit_their_tools(std::span<const ToolCall> calls, const Json& tools);

}  // namespace burnish::answers
