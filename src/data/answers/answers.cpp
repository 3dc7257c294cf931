#include "data/answers/answers.h"

#include <algorithm>
#include <string>

#include "core/strings.h"
#include "data/answers/marks.h"
#include "data/answers/prose.h"
#include "data/answers/thought.h"
#include "data/answers/value.h"

namespace burnish {
namespace {

using namespace answers;
using Kind = Token::Kind;

/// Without its line breaks and its full stop.
std::vector<Token> trimmed(Tokens answer) {
  std::vector<Token> tokens(answer.begin(), answer.end());
  std::erase_if(tokens, [](const Token& token) { return token.kind == Kind::line_break; });
  if (!tokens.empty() && tokens.back().is(".")) tokens.pop_back();
  return tokens;
}

/// An answer as text, without spaces. Case counts only in a formula, where R and r are two things.
std::string spelling_of(Tokens tokens) {
  const bool is_words = std::ranges::all_of(tokens, [](const Token& token) {
    return token.kind == Kind::word || token.kind == Kind::letter || token.is(", ; . ( ) ' \" !");
  });
  // The (B) of a choice.
  if (is_words && tokens.size() == 3 && tokens[0].is("(") && tokens[2].is(")")) tokens = tokens.subspan(1, 1);
  std::string text;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    const bool wraps_one = (token.is("{") && i + 2 < tokens.size() && tokens[i + 2].is("}")) ||
                           (token.is("}") && i >= 2 && tokens[i - 2].is("{"));
    if (wraps_one) continue;
    text += is_words || token.kind == Kind::word ? lower_case(token.text) : token.text;
    // "1 2" is not "12".
    if (token.kind == Kind::number) text += ' ';
  }
  return text;
}

bool same_answer(Tokens given, Tokens wanted) {
  const std::vector<Token> ours = trimmed(given);
  const std::vector<Token> theirs = trimmed(wanted);
  if (ours.empty() || theirs.empty()) return false;
  const std::optional<Value> a = value_of(ours);
  const std::optional<Value> b = value_of(theirs);
  return (a && b && same_value(*a, *b)) || spelling_of(ours) == spelling_of(theirs);
}

/// A statement's last line if that is mathematics as it stands, or else the formula that it ends on, if any.
Tokens formula_of(const Statement& statement) {
  if (!statement.may_be_prose) return statement.tokens;
  const Tokens line = last_line(statement.tokens);
  const bool has_words = std::ranges::any_of(line, [](const Token& token) { return token.kind == Kind::word; });
  return !has_words && !line.empty() && !line.back().is("!") && value_of(trimmed(line))
             ? line
             : concluding_formula(statement.tokens);
}

}  // namespace

bool same_final_answer(std::string_view completion, std::string_view solution, bool ended) {
  solution = after_thoughts(solution);
  const Statement wanted = marked_answer(solution).value_or(Statement{tokens_of(solution)});

  completion = after_thoughts(completion);
  std::optional<Statement> given = marked_answer(completion);
  if (!given) {
    given = {body_of(completion), true};
    const Tokens line = last_line(given->tokens);
    // All that counts of a text that breaks off in a sentence is an answer that it gives alone.
    if (!ended && !line.empty() && !line.back().is(". !")) given->may_be_prose = false;
  }
  const Tokens as_written = given->may_be_prose ? last_line(given->tokens) : Tokens(given->tokens);
  const Tokens formula = formula_of(*given);
  return same_answer(as_written, wanted.tokens) ||
         same_answer(formula, value_of(trimmed(wanted.tokens)) ? wanted.tokens : formula_of(wanted));
}

}  // namespace burnish
