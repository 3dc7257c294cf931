#pragma once

#include <memory>
#include <string_view>

#include "text/jinja/syntax.h"

namespace burnish::jinja {

/// Throws InputError at "`origin`:LINE" for bad syntax and for tags, filters and tests that are not supported.
std::unique_ptr<const Program> parse(std::string_view source, std::string_view origin);

}  // namespace burnish::jinja
