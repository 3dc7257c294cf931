#include "text/tokenizer/byte_alphabet.h"

namespace burnish::tokenizer {
namespace {

// The invisible bytes are 0x00-0x20, 0x7f-0xa0 and the soft hyphen. These are their first letters.
constexpr char32_t low_start = 0x100;
constexpr char32_t high_start = low_start + 0x21;
constexpr char32_t soft_hyphen = high_start + 0x22;

}  // namespace

char32_t letter_of_byte(uint8_t byte) {
  if (byte <= 0x20) return low_start + byte;
  if (byte >= 0x7f && byte <= 0xa0) return high_start + (byte - 0x7f);
  return byte == 0xad ? soft_hyphen : byte;
}

std::optional<uint8_t> byte_of_letter(char32_t letter) {
  if (letter > soft_hyphen) return std::nullopt;
  if (letter == soft_hyphen) return 0xad;
  if (letter >= high_start) return letter - high_start + 0x7f;
  if (letter >= low_start) return letter - low_start;
  if (letter_of_byte(letter) != letter) return std::nullopt;
  return letter;
}

}  // namespace burnish::tokenizer
