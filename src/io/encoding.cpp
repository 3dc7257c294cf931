#include "io/encoding.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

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

[[noreturn]] void reject(std::string_view place, int64_t line, std::string_view problem) {
  throw InputError(fmt::format("{}:{}: {}.", place, line, problem), "Save the file as UTF-8.");
}

}  // namespace

void append_utf8(std::string& text, char32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const char32_t lead_bits = trailing == 0 ? 0 : 0xff80U >> trailing;
  text += static_cast<char>(lead_bits | code >> (6 * trailing));
  for (int shift = 6 * (trailing - 1); shift >= 0; shift -= 6) text += static_cast<char>(0x80 | (code >> shift & 0x3f));
}

Bytes narrowed(const Bytes& bytes, std::string_view place, const Path& scratch) {
  const std::optional<WideEncoding> encoding = detect_wide(bytes.view());
  if (!encoding) return bytes;
  const auto [width, big_endian] = *encoding;
  Spool out(scratch);
  int64_t line = 1;
  char32_t high = 0;
  // A piece has whole units, but for the last.
  for_each_piece(bytes, [&](std::string_view piece) {
    std::string text;
    for (; piece.size() >= width; piece.remove_prefix(width)) {
      char32_t code = 0;
      for (size_t i = 0; i < width; ++i) code = code << 8 | static_cast<uint8_t>(piece[big_endian ? i : width - 1 - i]);
      if (width == 2 && high == 0 && code >= 0xd800 && code < 0xdc00) {
        high = code;
        continue;
      }
      if (high != 0 && code >= 0xdc00 && code < 0xe000)
        code = 0x10000 + ((std::exchange(high, 0) - 0xd800) << 10) + (code - 0xdc00);
      if (high != 0 || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        reject(place, line, fmt::format("the text is not valid UTF-{}", 8 * width));
      line += code == '\n' ? 1 : 0;
      append_utf8(text, code);
    }
    out.append(text);
  });
  if (high != 0 || bytes.size() % width != 0) reject(place, line, "the file ends inside a character");
  return std::move(out).finish();
}

void check_utf8(std::string_view text, std::string_view place, int64_t first_line) {
  for (size_t at = 0; at < text.size();) {
    const auto byte = static_cast<uint8_t>(text[at]);
    const size_t length = byte < 0x80 ? 1 : utf8_length(text.substr(at));
    if (length == 0) {
      reject(place, first_line + std::ranges::count(text.substr(0, at), '\n'),
             fmt::format("byte 0x{:02x} is not UTF-8 text", byte));
    }
    at += length;
  }
}

std::string to_utf8(std::string bytes, std::string_view place) {
  if (detect_wide(bytes)) bytes = narrowed(Bytes(bytes), place, {}).view();
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  check_utf8(bytes, place);
  return bytes;
}

}  // namespace burnish
