#include "text/tokenizer/unicode.h"

#include <algorithm>
#include <array>

#include <utf8proc.h>

#include "core/strings.h"

namespace burnish::tokenizer {
namespace {

struct Range {
  char32_t first;
  char32_t last;
};

/// Found by running the library on every character, as `./dev parity tokens` does.
constexpr auto recent_ranges = std::to_array<Range>(
    {{0x61d, 0x61d},     {0x7fd, 0x7fd},     {0x897, 0x8d3},     {0x9fd, 0x9fe},     {0xa76, 0xa76},
     {0xafa, 0xaff},     {0xb55, 0xb55},     {0xc04, 0xc3c},     {0xc77, 0xc77},     {0xc84, 0xc84},
     {0xcf3, 0xd00},     {0xd3b, 0xd3c},     {0xd81, 0xd81},     {0xeba, 0xeba},     {0xece, 0xece},
     {0x1715, 0x1715},   {0x180f, 0x180f},   {0x1abf, 0x1aeb},   {0x1b4e, 0x1b4f},   {0x1b7d, 0x1b7f},
     {0x1cf7, 0x1cf7},   {0x1df6, 0x1dfa},   {0x2e43, 0x2e5d},   {0x32ff, 0x32ff},   {0xa7f1, 0xa7f4},
     {0xa82c, 0xa82c},   {0xa8ff, 0xa8ff},   {0xab69, 0xab69},   {0x105c9, 0x107ba}, {0x10d24, 0x10f89},
     {0x11070, 0x11074}, {0x110c2, 0x110c2}, {0x11145, 0x11146}, {0x111c9, 0x111c9}, {0x111ce, 0x111cf},
     {0x11241, 0x11241}, {0x1133b, 0x1133b}, {0x11383, 0x113e2}, {0x1144b, 0x1145e}, {0x11660, 0x1166c},
     {0x116b9, 0x116b9}, {0x1182c, 0x11be1}, {0x11c41, 0x11c71}, {0x11d31, 0x11fff}, {0x12ff1, 0x1612f},
     {0x16d68, 0x16f4f}, {0x16f7f, 0x16f87}, {0x16fe2, 0x16ff1}, {0x1ccd6, 0x1cf46}, {0x1e030, 0x1e6f5},
     {0x1e95e, 0x1e95f}, {0x1f16c, 0x1f16c}, {0x1fbf0, 0x1fbf9}});

bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= first && category <= last;
}

/// The length of the broken character that starts `bytes`: as many bytes as could begin a valid one, and at least one.
size_t broken_length(std::string_view bytes) {
  size_t length = 1;
  while (length < 3 && length < bytes.size()) {
    if (utf8_length(std::string(bytes.substr(0, length + 1)) + "\x80\x80") == 0) break;
    ++length;
  }
  return length;
}

// The invisible bytes are 0x00-0x20, 0x7f-0xa0 and the soft hyphen. These are their first letters.
constexpr char32_t low_start = 0x100;
constexpr char32_t high_start = low_start + 0x21;
constexpr char32_t soft_hyphen = high_start + 0x22;

}  // namespace

Character character_before(std::string_view text, size_t end) {
  size_t at = end - 1;
  while (is_continuation(text[at])) --at;
  return character_at(text, at);
}

size_t valid_utf8_prefix(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    const size_t length = static_cast<uint8_t>(bytes[at]) < 0x80 ? 1 : utf8_length(bytes.substr(at));
    if (length == 0) break;
    at += length;
  }
  return at;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = valid_utf8_prefix(bytes);
    text += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;
    text += replacement_character;
    bytes.remove_prefix(broken_length(bytes));
  }
}

size_t white_space_end(std::string_view text, size_t begin) {
  while (begin < text.size() && is_white_space(character_at(text, begin).code))
    begin += character_at(text, begin).length;
  return begin;
}

size_t white_space_begin(std::string_view text, size_t end, size_t limit) {
  while (end > limit && is_white_space(character_before(text, end).code)) end -= character_before(text, end).length;
  return end;
}

bool is_white_space(char32_t code) {
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_number(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO); }

bool is_punctuation(char32_t code) {
  if (code < 0x80) return in_categories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_SO);
  if (code == 0x166d || code == 0x111c9) return true;  // Unicode has reclassified these since.
  return in_categories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO) && !is_recent(code);
}

bool is_combining_mark(char32_t code) {
  if (code == 0x1cf2 || code == 0x1cf3) return true;  // Unicode has reclassified these since.
  return in_categories(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME) && !is_recent(code);
}

bool is_recent(char32_t code) {
  const auto* range = std::ranges::lower_bound(recent_ranges, code, {}, &Range::last);
  return range != recent_ranges.end() && range->first <= code;
}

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
