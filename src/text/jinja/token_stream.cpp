#include "text/jinja/token_stream.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish::jinja {

const Token& TokenStream::peek(size_t ahead) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }

bool TokenStream::at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::name || token.type == Token::Type::symbol) && token.text == word;
}

const Token& TokenStream::next() {
  const Token& token = peek();
  ++at_;
  return token;
}

bool TokenStream::take(std::string_view word) {
  if (!at(word)) return false;
  ++at_;
  return true;
}

void TokenStream::expect(std::string_view word) {
  if (!take(word)) fail_expecting(in_quotes(word));
}

const Token& TokenStream::expect(Token::Type type, std::string_view expected) {
  if (!at(type)) fail_expecting(expected);
  return next();
}

void TokenStream::fail_expecting(std::string_view expected) const {
  fail_syntax(fmt::format("expected {}, but found {}", expected,
                          at(Token::Type::end) ? "the end of the template" : in_quotes(peek().text)));
}

}  // namespace burnish::jinja
