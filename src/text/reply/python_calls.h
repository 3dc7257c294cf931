#pragma once

#include <string_view>

#include "io/formats/json.h"

namespace burnish::reply {

/// Reads calls with keyword arguments, as in `[look(place="north"), wait()]`, into a list of objects with "name" and
/// "arguments". Without `in_brackets`, they simply follow each other. Throws InputError for any other text.
Json read_python_calls(std::string_view text, bool in_brackets);

}  // namespace burnish::reply
