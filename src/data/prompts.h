#pragma once

#include <string>
#include <vector>

#include "core/example.h"
#include "data/formatter.h"

namespace burnish {

/// The prompt of each row of a file, in file order, ready to be continued. A row has "prompt" (text or messages),
/// "messages" (a last assistant turn is left off) or "text".
std::vector<std::vector<TokenId>> load_prompts(const std::string& dataset_name, const std::string& split,
                                               const Formatter& formatter);

/// A question as a user's turn when the model has a chat template, and as plain text otherwise.
std::vector<TokenId> encode_question(const std::string& question, const Formatter& formatter);

}  // namespace burnish
