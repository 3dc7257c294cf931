#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace burnish {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view white_space = " \t\r\n";

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// The candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates);

/// Users' text made safe for a terminal: control characters other than newline and tab, and bytes that are not
/// UTF-8, become visible escapes.
std::string printable(std::string_view text);

/// Users' text for a one-line message: printable, in double quotes, and cut short when long.
std::string in_quotes(std::string_view text);

/// Without white space at either end.
std::string_view trimmed(std::string_view text);

/// With every `from`, which is not empty, replaced by `to`.
std::string replaced(std::string text, std::string_view from, std::string_view to);

/// Of ASCII letters.
std::string lower_case(std::string text);

/// "1 row", "4,508 rows".
std::string counted(int64_t count, std::string_view noun);

/// "4,508".
std::string with_commas(int64_t number);

/// The length of the valid UTF-8 character that starts `text`, or 0 when there is none.
size_t utf8_length(std::string_view text);

}  // namespace burnish
