#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace burnish::jinja {

struct Token {
  enum class Type { data, print_begin, print_end, block_begin, block_end, name, string, integer, real, symbol, end };

  Type type;
  /// A string has its escapes decoded, and a number has no underscores.
  std::string text;
  int line;
};

/// Splits a template into tokens, of which the last is `end`. Line ends become "\n", one final line end and the
/// comments are dropped, and white space is trimmed as by Jinja's `trim_blocks` and `lstrip_blocks`.
/// Throws InputError at "`origin`:LINE".
std::vector<Token> tokenize(std::string_view source, std::string_view origin);

/// Throws the InputError for a template that is not well formed.
[[noreturn]] void fail_syntax(std::string_view problem);

/// "`origin`:`line`".
std::string place_of(std::string_view origin, int line);

}  // namespace burnish::jinja
