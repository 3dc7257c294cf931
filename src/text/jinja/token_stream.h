#pragma once

#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"

namespace burnish::jinja {

/// The parser's place in a template's tokens. A `word` is the text of a name or a symbol.
class TokenStream {
 public:
  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  /// Past the end, it gives the `end` token.
  [[nodiscard]] const Token& peek(size_t ahead = 0) const;
  [[nodiscard]] bool at(Token::Type type) const { return peek().type == type; }
  [[nodiscard]] bool at(std::string_view word, size_t ahead = 0) const;
  [[nodiscard]] int line() const { return peek().line; }

  const Token& next();
  /// Moves past the word if it comes next.
  bool take(std::string_view word);
  void expect(std::string_view word);
  /// `expected` says in words what must come next.
  const Token& expect(Token::Type type, std::string_view expected);
  [[noreturn]] void fail_expecting(std::string_view expected) const;

 private:
  std::vector<Token> tokens_;
  size_t at_ = 0;
};

}  // namespace burnish::jinja
