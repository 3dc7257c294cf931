#pragma once

#include <optional>
#include <string_view>

#include "data/answers/tokens.h"

namespace burnish::answers {

/// The part of a text that gives its final answer.
struct Statement {
  std::vector<Token> tokens;
  /// Whether the answer may stand among words. The content of a box is the answer as a whole.
  bool may_be_prose = false;
};

/// What the last \boxed{}, <answer> element or "#### ..." line holds, or else what follows the last "the answer is".
/// None when the text has no such mark. A mark that is never closed holds nothing, and boxes in a row are one list.
std::optional<Statement> marked_answer(std::string_view text);

/// The tokens of a text, without its Markdown headings and the numbers of its steps.
std::vector<Token> body_of(std::string_view text);

}  // namespace burnish::answers
