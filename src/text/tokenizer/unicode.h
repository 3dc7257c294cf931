#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// Characters of valid UTF-8, classed as the `tokenizers` library classes them.
namespace burnish::tokenizer {

struct Character {
  char32_t code;
  size_t length;
};

inline Character character_at(std::string_view text, size_t at) {
  const auto lead = static_cast<uint8_t>(text[at]);
  if (lead < 0x80) return {lead, 1};
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  char32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) code = code << 6 | (text[at + i] & 0x3f);
  return {code, length};
}

/// The character that ends just before `end`.
Character character_before(std::string_view text, size_t end);

/// The length of the longest start of any bytes that is valid UTF-8.
size_t valid_utf8_prefix(std::string_view bytes);

/// Any bytes as UTF-8, with one U+FFFD for each broken character.
std::string repair_utf8(std::string_view bytes);

constexpr std::string_view replacement_character = "\xef\xbf\xbd";

/// Where the white space from `begin` on ends.
size_t white_space_end(std::string_view text, size_t begin);
/// Where the white space up to `end` begins, looking back no further than `limit`.
size_t white_space_begin(std::string_view text, size_t end, size_t limit);

bool is_white_space(char32_t code);
bool is_number(char32_t code);
/// Includes ASCII's symbols, such as '$' and '+'.
bool is_punctuation(char32_t code);
bool is_combining_mark(char32_t code);

/// For a mark, a punctuation sign or a decomposable character: whether it is newer than the library's tables of those,
/// which stop at about Unicode 9. Models were trained with such characters left alone.
bool is_recent(char32_t code);

/// Byte-level vocabularies spell each byte as one visible character: itself where it is visible in Latin-1, and
/// otherwise the next unused character from U+0100 on. So a space is "Ġ".
char32_t letter_of_byte(uint8_t byte);

/// The inverse; none for a character outside that alphabet.
std::optional<uint8_t> byte_of_letter(char32_t letter);

}  // namespace burnish::tokenizer
