#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/tokenizer.h"

namespace burnish::answers {

/// A completion's text as the rewards that know of thoughts read it. It starts with <think> if the prompt ends with
/// one, and it keeps both tags even where they are special tokens. An analysis channel gets those tags too.
/// `text` is the completion without special tokens.
std::string with_thought_tags(std::string text, std::span<const TokenId> prompt, std::span<const TokenId> completion,
                              const Tokenizer& tokenizer);

/// What follows the last thought; nothing while one is unfinished.
std::string_view after_thoughts(std::string_view text);

/// Whether the text starts with a thought, finishes it, and opens no other.
bool has_one_leading_thought(std::string_view text);

}  // namespace burnish::answers
