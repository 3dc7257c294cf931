#pragma once

#include <exception>
#include <optional>
#include <string>

#include "data/answers/scalar.h"
#include "data/answers/tokens.h"

namespace burnish::answers {

/// Thrown for tokens that are not mathematics as we know it. They are then compared as text.
struct Unreadable : std::exception {};

/// Reads tokens from left to right, and works out the arithmetic in them.
class FormulaReader {
 public:
  /// Throws Unreadable for more tokens than an answer has.
  explicit FormulaReader(Tokens tokens);

  /// Reads as far as a sum goes, which is up to a unit, a relation, a comma or the like.
  Scalar sum();
  /// Reads one number, symbol or group.
  Scalar argument();
  /// Reads a variable's name such as x, a_1 or \theta, if one comes next.
  std::optional<std::string> variable();

  [[nodiscard]] Tokens rest() const { return Tokens(tokens_).subspan(at_); }
  /// Whether the next token is one of these. See Token::is.
  [[nodiscard]] bool sees(std::string_view choices) const { return at_ < tokens_.size() && tokens_[at_].is(choices); }
  /// Takes the next token if it is one of these.
  bool accept(std::string_view choices);
  /// Takes the next token, which must be one of these.
  std::string expect(std::string_view choices);
  void skip(size_t count) { at_ += count; }
  [[nodiscard]] size_t position() const { return at_; }
  void return_to(size_t position) { at_ = position; }

  /// What \pm stands for, and whether one has been read.
  bool takes_minus = false;
  bool has_two_signs = false;

 private:
  Scalar product();
  Scalar signed_factor();
  Scalar factor();
  Scalar atom();
  Scalar number();
  Scalar function();
  Scalar enclosed(std::string_view closing);
  std::optional<Scalar> proper_fraction();
  [[nodiscard]] bool sees_factor() const;
  [[nodiscard]] bool sees_kind(Token::Kind kind) const { return at_ < tokens_.size() && tokens_[at_].kind == kind; }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int open_bars_ = 0;
  /// Nested signs double the work at each level, and a policy may write anything.
  int atoms_left_ = 5000;
};

}  // namespace burnish::answers
