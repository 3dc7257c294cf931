#pragma once

#include <string>
#include <string_view>

namespace burnish {

/// The bytes of a text file as UTF-8 without a byte-order mark. UTF-16 and UTF-32 are converted.
/// Throws InputError, naming `place` and the line, for any other encoding.
std::string to_utf8(std::string bytes, std::string_view place);

/// Appends one code point.
void append_utf8(std::string& text, char32_t code);

}  // namespace burnish
