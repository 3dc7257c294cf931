#pragma once

#include <string>
#include <string_view>

#include "io/bytes.h"

namespace burnish {

/// The bytes of a text file as UTF-8 without a byte-order mark. UTF-16 and UTF-32 are converted.
/// Throws InputError, naming `place` and the line, for any other encoding.
std::string to_utf8(std::string bytes, std::string_view place);

/// Converts UTF-16 and UTF-32 of any size, and leaves all else as it is. A byte-order mark stays.
Bytes narrowed(const Bytes& bytes, std::string_view place, const Path& scratch);

/// Throws InputError, naming `place` and the line, unless the text is UTF-8.
void check_utf8(std::string_view text, std::string_view place, int64_t first_line = 1);

/// Appends one code point.
void append_utf8(std::string& text, char32_t code);

}  // namespace burnish
