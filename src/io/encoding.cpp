#include "io/encoding.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

using namespace std::string_view_literals;

struct WideEncoding {
  size_t width;
  bool big_endian;
};

/// By the byte-order mark, or else by the zero bytes around a first character that is ASCII.
std::optional<WideEncoding> detect_wide(std::string_view bytes) {
  if (bytes.size() < 2) return std::nullopt;
  if (bytes.starts_with("\0\0"sv)) return WideEncoding{4, true};
  const bool little = bytes.starts_with("\xff\xfe") || bytes[1] == 0;
  if (little) return WideEncoding{bytes.substr(2).starts_with("\0\0"sv) ? 4U : 2U, false};
  if (bytes.starts_with("\xfe\xff") || bytes[0] == 0) return WideEncoding{2, true};
  return std::nullopt;
}

[[noreturn]] void reject(std::string_view place, std::string_view before, std::string_view problem) {
  throw InputError(fmt::format("{}:{}: {}.", place, std::ranges::count(before, '\n') + 1, problem),
                   "Save the file as UTF-8.");
}

std::string narrow(std::string_view bytes, WideEncoding encoding, std::string_view place) {
  std::string text;
  const auto next_unit = [&] {
    if (bytes.size() < encoding.width) reject(place, text, "the file ends inside a character");
    char32_t unit = 0;
    for (size_t i = 0; i < encoding.width; ++i) {
      unit = unit << 8 | static_cast<uint8_t>(bytes[encoding.big_endian ? i : encoding.width - 1 - i]);
    }
    bytes.remove_prefix(encoding.width);
    return unit;
  };
  while (!bytes.empty()) {
    char32_t code = next_unit();
    if (encoding.width == 2 && code >= 0xd800 && code < 0xdc00) {
      const char32_t low = next_unit();
      if (low >= 0xdc00 && low < 0xe000) code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
    }
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
      reject(place, text, fmt::format("the text is not valid UTF-{}", 8 * encoding.width));
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

void append_utf8(std::string& text, char32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const char32_t lead_bits = trailing == 0 ? 0 : 0xff80U >> trailing;
  text += static_cast<char>(lead_bits | code >> (6 * trailing));
  for (int shift = 6 * (trailing - 1); shift >= 0; shift -= 6) text += static_cast<char>(0x80 | (code >> shift & 0x3f));
}

std::string to_utf8(std::string bytes, std::string_view place) {
  if (const auto encoding = detect_wide(bytes)) bytes = narrow(bytes, *encoding, place);
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);

  const std::string_view text = bytes;
  for (size_t at = 0; at < text.size();) {
    const auto byte = static_cast<uint8_t>(text[at]);
    const size_t length = byte < 0x80 ? 1 : utf8_length(text.substr(at));
    if (length == 0) reject(place, text.substr(0, at), fmt::format("byte 0x{:02x} is not UTF-8 text", byte));
    at += length;
  }
  return bytes;
}

}  // namespace burnish
