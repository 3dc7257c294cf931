#pragma once

#include <cstddef>
#include <string>
#include <string_view>

/// Python's view of UTF-8 text: as code points, with its rules for white space and case.
namespace burnish::jinja::unicode {

/// The code point at byte `at`, which is moved past it. A byte that is not UTF-8 reads as U+FFFD.
char32_t next(std::string_view text, size_t& at);

/// Where the code point that ends at byte `at` begins.
size_t previous(std::string_view text, size_t at);

/// The number of code points.
size_t length(std::string_view text);

/// The byte at which code point `index` begins, or the size of a shorter text.
size_t offset_of(std::string_view text, size_t index);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_numeric(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);
bool is_printable(char32_t code);

/// The first byte from `at` on that is not white space, or the size.
size_t skip_space(std::string_view text, size_t at = 0);

/// The text without its trailing white space.
std::string_view trim_end(std::string_view text);

std::string lower(std::string_view text);
std::string upper(std::string_view text);
/// The first code point in title case and the rest in lower case.
std::string capitalize(std::string_view text);
/// Each run of cased letters capitalized.
std::string title(std::string_view text);

}  // namespace burnish::jinja::unicode
