#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/chat_template.h"
#include "text/tokenizer.h"

// What a chat template frames its turns with, learnt from how it renders a few short chats.

namespace burnish {

/// The first control token that the template writes after a chat's last answer, and then the one after an earlier
/// answer if that differs, as it does in OLMo 3. A model that is trained on both may end any answer with either.
std::vector<TokenId> find_ends_of_turn(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

/// What it writes between a question and its answer, up to any thought.
std::string find_answer_header(const ChatTemplate& chat_template);

/// The control tokens that open or end a turn, or a whole text.
std::vector<TokenId> find_turn_tokens(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                      const SpecialTokens& special_tokens);

/// The template's tags, such as `<|im_end|>`, if an answer would otherwise end with no control token to stop on.
std::vector<NewToken> tags_to_add(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

/// A model's EOS, and the added tokens that its chat template names.
std::vector<NewToken> control_tokens_of(const Path& folder);

}  // namespace burnish
