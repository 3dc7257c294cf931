#include "data/answers/marks.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "core/strings.h"
#include "data/answers/value.h"
#include "text/tokenizer/regex.h"

namespace burnish::answers {
namespace {

using Kind = Token::Kind;
using tokenizer::Regex;

struct Mark {
  size_t begin;
  size_t end;
  Statement statement;
};

std::vector<ByteSpan> matches_of(const Regex& regex, std::string_view text) {
  std::vector<ByteSpan> matches;
  regex.find_all(text, matches);
  return matches;
}

bool is_blank(std::string_view text) { return text.find_first_not_of(white_space) == npos; }

std::vector<Token> in_one_line(std::string_view text) {
  std::vector<Token> tokens = tokens_of(text);
  std::erase_if(tokens, [](const Token& token) { return token.kind == Kind::line_break; });
  return tokens;
}

/// The length of the text up to the brace that closes one before it.
size_t braced_length(std::string_view text) {
  int depth = 1;
  for (size_t i = 0; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    depth += text[i] == '{' ? 1 : text[i] == '}' ? -1 : 0;
    if (depth == 0) return i;
  }
  return npos;
}

struct Box {
  size_t begin;
  size_t end;
  std::string_view content;
};

/// The box whose command is at `command`. It ends at `limit` at the latest.
Box box_at(std::string_view text, ByteSpan command, size_t limit) {
  const std::string_view rest = text.substr(command.end, limit - command.end);
  if (!rest.starts_with('{')) {
    const std::string_view content = rest.substr(0, rest.find_first_of("$\n"));
    return {command.begin, command.end + content.size(), content};
  }
  const size_t length = braced_length(rest.substr(1));
  if (length == npos) return {command.begin, limit, ""};
  return {command.begin, command.end + length + 2, rest.substr(1, length)};
}

/// Whether the text between two marks makes them items of one list, or guesses side by side.
bool joins_marks(std::string_view between) {
  const std::vector<Token> tokens = in_one_line(between);
  const auto is_filler = [](const Token& token) { return token.kind == Kind::letter || token.is(", ; = or and"); };
  if (std::ranges::all_of(tokens, is_filler)) return true;
  return std::ranges::any_of(tokens, [](const Token& token) { return token.is("or"); }) &&
         std::ranges::none_of(tokens, [](const Token& token) { return token.is("."); }) && between.find('\n') == npos;
}

/// Whether a box after this text is inside a formula, as in -\boxed{7} and \frac{1}{\boxed{7}}.
bool is_operand(std::string_view before) {
  constexpr std::array operators = {"-", "+", "/", "^", "^{", "}{", "\\frac{", "\\sqrt{"};
  return std::ranges::any_of(operators, [&](const char* end) { return before.ends_with(end); });
}

std::optional<Mark> last_boxes(std::string_view text) {
  static const Regex command = Regex::perl(R"(\\(?:boxed|fbox)(?![A-Za-z]) *)");
  std::vector<ByteSpan> commands = matches_of(command, text);
  if (commands.empty()) return std::nullopt;
  if (commands.size() > 1) {
    // A box within a box is only a part of the answer.
    const Box outer = box_at(text, commands[commands.size() - 2], text.size());
    if (!outer.content.empty() && outer.end > commands.back().end) commands.pop_back();
  }
  const Box last = box_at(text, commands.back(), text.size());
  if (is_operand(text.substr(0, last.begin))) return Mark{last.begin, last.end};
  std::string list(last.content);
  Box later = last;
  for (auto earlier = commands.rbegin() + 1; earlier != commands.rend(); ++earlier) {
    const Box box = box_at(text, *earlier, later.begin);
    if (box.content.empty() || !joins_marks(text.substr(box.end, later.begin - box.end))) break;
    if (box.content != later.content) list.append(", ").append(box.content);
    later = box;
  }
  return Mark{last.begin, last.end, {in_one_line(list)}};
}

std::optional<Mark> last_element(std::string_view text) {
  constexpr std::string_view opening = "<answer>";
  constexpr std::string_view closing = "</answer>";
  const size_t begin = text.rfind(opening);
  if (begin == npos) return std::nullopt;
  // A stop token may have taken the place of the closing tag.
  const size_t end = std::min(text.find(closing, begin), text.size());
  const std::string_view content = text.substr(begin + opening.size(), end - begin - opening.size());
  if (const size_t earlier = text.rfind(closing, begin); earlier != npos) {
    const std::string_view between = text.substr(0, begin).substr(earlier + closing.size());
    if (joins_marks(between) && !text.substr(0, earlier).ends_with(std::string(opening).append(content)))
      return Mark{begin, end};
  }
  return Mark{begin, end, marked_answer(content).value_or(Statement{body_of(content), true})};
}

/// GSM8K's mark is also Markdown's for a heading, which is a title with more text below it.
bool is_heading(Tokens line, std::string_view below) {
  if (line.empty()) return true;
  if (is_blank(below)) return false;
  const auto is_capitalised = [](const Token& token) {
    return token.kind == Kind::word && std::isupper(static_cast<unsigned char>(token.text[0])) != 0;
  };
  if (line.back().is(".")) line = line.first(line.size() - 1);
  return std::ranges::any_of(line, is_capitalised) || (line.size() > 1 && !value_of(line));
}

std::optional<Mark> last_hashes(std::string_view text) {
  static const Regex line = Regex::perl(R"((?<!#)####(?!#)(?:(?!####)[^\n])*+)");
  std::vector<ByteSpan> lines = matches_of(line, text);
  std::ranges::reverse(lines);
  for (const auto [begin, end] : lines) {
    const std::string_view content = text.substr(begin + 4, end - begin - 4);
    std::vector<Token> tokens = tokens_of(content);
    if (is_heading(tokens, text.substr(end))) continue;
    return Mark{begin, end, marked_answer(content).value_or(Statement{std::move(tokens)})};
  }
  return std::nullopt;
}

/// The rest of the sentence after the last match.
std::optional<Mark> last_phrase(const Regex& phrase, std::string_view text) {
  const std::vector<ByteSpan> phrases = matches_of(phrase, text);
  if (phrases.empty()) return std::nullopt;
  std::vector<Token> tokens = tokens_of(text.substr(phrases.back().end));
  tokens.erase(tokens.begin(), std::ranges::find_if(tokens, [](const Token& token) {
                 return token.kind != Kind::line_break && !token.is(":");
               }));
  auto end = tokens.begin();
  while (end != tokens.end() && end->kind != Kind::line_break && !end->is("because since") &&
         !(end->is(".") && (end + 1 == tokens.end() || (end + 1)->follows_space))) {
    ++end;
  }
  if (end != tokens.begin() && (end - 1)->is(",")) --end;
  tokens.erase(end, tokens.end());
  return Mark{phrases.back().begin, phrases.back().end, {std::move(tokens), true}};
}

}  // namespace

std::optional<Statement> marked_answer(std::string_view text) {
  static const Regex phrase = Regex::perl(R"((?i)\banswer\**(?: is\b(?! (?:correct|right)\b)| *:))");
  static const Regex final_phrase = Regex::perl(R"((?i)\bfinal answer\**(?: is\b| *:))");
  std::optional<Mark> last;
  // The element comes first, since it has read the marks within it.
  for (const auto find : {last_element, last_hashes, last_boxes}) {
    std::optional<Mark> mark = find(text);
    if (mark && (!last || mark->begin >= last->end)) last = std::move(mark);
  }
  if (!last) {
    last = last_phrase(phrase, text);
  } else if (std::optional<Mark> later = last_phrase(final_phrase, text.substr(last->end));
             later && value_of(later->statement.tokens)) {
    last = std::move(later);
  }
  return last ? std::optional(std::move(last->statement)) : std::nullopt;
}

std::vector<Token> body_of(std::string_view text) {
  static const Regex layout = Regex::perl(R"((?im)^ *(?:#+ [^\n]*|\d+[.)] (?=\S))|\bstep \d+\b)");
  std::string body;
  size_t from = 0;
  for (const ByteSpan part : matches_of(layout, text)) {
    body += text.substr(from, part.begin - from);
    from = part.end;
  }
  return tokens_of(body.append(text.substr(from)));
}

}  // namespace burnish::answers
