#pragma once

#include <span>
#include <string>

#include "data/examples/formatter.h"
#include "engine/runtime.h"

namespace burnish {

/// The text from which `ollama create` makes a model of the GGUF file of that name beside it. Ollama's templates are
/// Go's, so this one is put together from what the model's own writes around the messages of a few chats.
std::string ollama_modelfile(const std::string& file_name, const Formatter& formatter,
                             std::span<const TokenId> stop_tokens, const Warn& warn);

}  // namespace burnish
