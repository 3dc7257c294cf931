#pragma once

#include <string>

#include "text/named/slots.h"
#include "text/named_template.h"

namespace burnish::named {

/// The text of a piece that stands for a special token; empty when the tokenizer has none. Otherwise nothing.
std::optional<std::string> token_of(std::string_view piece, const SpecialTokens& special_tokens);

/// Jinja that defines `tool_text()` and `call_text(message)`.
std::string tool_macros(const Slots& slots);

/// See NamedTemplate::as_jinja.
std::string write_jinja(const Slots& slots, const NamedTemplate::Changes& changes, const SpecialTokens& special_tokens);

}  // namespace burnish::named
