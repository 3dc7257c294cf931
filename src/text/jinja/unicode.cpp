#include "text/jinja/unicode.h"

#include <algorithm>
#include <array>

#include <utf8proc.h>

#include "io/files/encoding.h"

namespace burnish::jinja::unicode {
namespace {

bool continues(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return category >= first && category <= last;
}

bool is_cased(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT); }

/// Appends one code point in upper or title case. One whose folding is several letters, as with ß, becomes several.
void append_capital(std::string& text, char32_t code, bool title_case) {
  std::array<int32_t, 4> letters{static_cast<int32_t>(code)};
  size_t count = 1;
  if (code >= 0x80 && is_lower(code)) {
    std::array<int32_t, 4> folded{};
    const auto size = utf8proc_decompose_char(letters[0], folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
    if (size > 1) {
      letters = folded;
      count = static_cast<size_t>(size);
    }
  }
  for (size_t i = 0; i < count; ++i) {
    const int32_t in_title = i == 0 ? utf8proc_totitle(letters[i]) : letters[i];
    append_utf8(text, static_cast<char32_t>(title_case ? in_title : utf8proc_toupper(letters[i])));
  }
}

/// Appends the code point at `at` in lower case, and moves past it.
void append_small(std::string& result, std::string_view text, size_t& at) {
  const auto cased_at = [&](size_t place) { return place < text.size() && is_cased(next(text, place)); };
  const size_t begin = at;
  const char32_t code = next(text, at);
  if (code == U'İ') {
    result += "i\u0307";
  } else if (code == U'Σ' && begin > 0 && cased_at(previous(text, begin)) && !cased_at(at)) {
    result += "ς";
  } else {
    append_utf8(result, static_cast<char32_t>(utf8proc_tolower(static_cast<int32_t>(code))));
  }
}

}  // namespace

char32_t next(std::string_view text, size_t& at) {
  const size_t begin = at++;
  while (at < text.size() && continues(text[at])) ++at;
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data() + begin);
  if (*bytes < 0x80) return *bytes;
  int32_t code = 0;
  return utf8proc_iterate(bytes, static_cast<ptrdiff_t>(at - begin), &code) > 0 ? static_cast<char32_t>(code) : 0xfffd;
}

size_t previous(std::string_view text, size_t at) {
  do {
    --at;
  } while (at > 0 && continues(text[at]));
  return at;
}

size_t length(std::string_view text) {
  return text.empty() ? 0 : text.size() - static_cast<size_t>(std::ranges::count_if(text.substr(1), continues));
}

size_t offset_of(std::string_view text, size_t index) {
  size_t at = 0;
  for (; index > 0 && at < text.size(); --index) next(text, at);
  return at;
}

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
  return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_letter(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_decimal(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND); }
bool is_numeric(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO); }
bool is_lower(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL); }
bool is_upper(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU); }
bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

size_t skip_space(std::string_view text, size_t at) {
  for (size_t after = at; at < text.size() && is_space(next(text, after));) at = after;
  return at;
}

std::string_view trim_end(std::string_view text) {
  while (!text.empty()) {
    const size_t last = previous(text, text.size());
    if (size_t at = last; !is_space(next(text, at))) break;
    text = text.substr(0, last);
  }
  return text;
}

std::string lower(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size();) append_small(result, text, at);
  return result;
}

std::string upper(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size();) append_capital(result, next(text, at), false);
  return result;
}

std::string capitalize(std::string_view text) {
  std::string result;
  size_t at = 0;
  if (!text.empty()) append_capital(result, next(text, at), true);
  while (at < text.size()) append_small(result, text, at);
  return result;
}

std::string title(std::string_view text) {
  std::string result;
  bool in_word = false;
  for (size_t at = 0, after = 0; at < text.size(); at = after) {
    const char32_t code = next(text, after);
    in_word ? append_small(result, text, at) : append_capital(result, code, true);
    in_word = is_cased(code);
  }
  return result;
}

}  // namespace burnish::jinja::unicode
