#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace burnish::answers {

/// A piece of an answer. LaTeX, Unicode and plain spellings of one thing give the same token.
struct Token {
  enum class Kind {
    /// Without the marks between its thousands.
    number,
    letter,
    /// In lower case if it is text.
    word,
    /// An operator, a bracket, punctuation, or a command with its backslash.
    symbol,
    line_break
  };

  Kind kind;
  std::string text;
  bool follows_space = false;
  /// Whether it cannot be a variable or a product of them, as it stands in \text{} or is not in ASCII.
  bool is_text = false;

  /// Whether it is one of these symbols or words, which spaces part. The case of a word does not count.
  [[nodiscard]] bool is(std::string_view choices) const;
};

using Tokens = std::span<const Token>;

/// Cuts valid UTF-8 into tokens, and leaves out what only changes how it is typeset.
std::vector<Token> tokens_of(std::string_view text);

/// Whether a word is in a list that spaces part.
bool is_among(std::string_view word, std::string_view choices);

/// +1 for a token that opens a bracket or a group, -1 for one that closes it, and otherwise 0.
int nesting_of(const Token& token);

}  // namespace burnish::answers
