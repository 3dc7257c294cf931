#include "text/tokenizer/unicode.h"

#include <algorithm>
#include <array>

#include <utf8proc.h>

#include "core/strings.h"

namespace burnish::tokenizer {
namespace {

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
  return in_categories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO) && !is_after_unicode_9(code);
}

bool is_combining_mark(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME) && !is_after_unicode_9(code);
}

bool is_after_unicode_9(char32_t code) { return code > 0x10ffff; }

}  // namespace burnish::tokenizer
