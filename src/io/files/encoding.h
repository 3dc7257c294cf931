#pragma once

#include <string>
#include <string_view>

#include "io/files/bytes.h"

namespace burnish {

/// The bytes of a text file as UTF-8 without a byte-order mark. UTF-16 and UTF-32 that start with one are converted.
/// Throws InputError, naming `place` and the line, for any other encoding.
std::string to_utf8(std::string bytes, std::string_view place);

/// Converts text of any size to UTF-8, from the encoding that its byte-order mark names, or else from `encoding`. With
/// neither, it is returned unchecked. A mark stays. Throws InputError, naming `place` and the line, for a wrong byte.
Bytes decoded(const Bytes& bytes, const std::string& encoding, std::string_view place, const Path& scratch);

/// Throws InputError unless `decoded` knows an encoding of this name.
void check_encoding(const std::string& encoding);

/// The offset of the first byte that is not UTF-8, or npos.
size_t find_invalid_utf8(std::string_view text);

/// Whether one of the first two bytes is zero, as in UTF-16 and UTF-32 without a byte-order mark.
bool starts_with_zero_byte(std::string_view bytes);

/// Appends one code point.
void append_utf8(std::string& text, char32_t code);

}  // namespace burnish
