#pragma once

#include <cstdint>
#include <optional>

namespace burnish::tokenizer {

/// Byte-level vocabularies spell each byte as one visible character: itself where it is visible in Latin-1, and
/// otherwise the next unused character from U+0100 on. So a space is "Ġ".
char32_t letter_of_byte(uint8_t byte);

/// The inverse; none for a character outside that alphabet.
std::optional<uint8_t> byte_of_letter(char32_t letter);

}  // namespace burnish::tokenizer
