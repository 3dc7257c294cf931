#pragma once

#include "data/forms/conversation.h"

namespace burnish {

/// Appends one message as OpenAI, Anthropic or ShareGPT writes it. Anthropic's may become several, since it holds the
/// results of tools. Throws InputError for one that cannot be read whole.
void read_message(const Json& written, Messages& messages);

/// ShareGPT's turn from function_call: one call or a list as JSON text, alone, after a thought, or marked within words.
Message read_sharegpt_call(std::string text);

}  // namespace burnish
