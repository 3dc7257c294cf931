#include "data/answers.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer/regex.h"

namespace burnish {
namespace {

constexpr size_t nowhere = std::string_view::npos;

/// The text up to the brace that closes one before it.
std::optional<std::string_view> braced(std::string_view text) {
  int depth = 1;
  for (size_t i = 0; i < text.size(); ++i) {
    depth += text[i] == '{' ? 1 : text[i] == '}' ? -1 : 0;
    if (depth == 0) return text.substr(0, i);
  }
  return std::nullopt;
}

std::optional<std::string_view> after_last(std::string_view text, std::string_view mark) {
  const size_t at = text.rfind(mark);
  return at == nowhere ? std::nullopt : std::optional(text.substr(at + mark.size()));
}

std::optional<std::string_view> marked_answer(std::string_view text) {
  if (const auto rest = after_last(text, "\\boxed{"); rest && braced(*rest)) return braced(*rest);
  if (const auto rest = after_last(text, "<answer>")) return rest->substr(0, rest->find("</answer>"));
  if (const auto rest = after_last(text, "####")) return rest->substr(0, rest->find('\n'));
  return std::nullopt;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != nowhere; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
}

/// Without what only changes how it is typeset.
std::string plain(std::string_view answer) {
  std::string text;
  for (const unsigned char letter : answer) {
    if (std::isspace(letter) == 0) text += static_cast<char>(std::tolower(letter));
  }
  replace_all(text, "\\leftarrow", "\\gets");
  replace_all(text, "\\rightarrow", "\\to");
  for (const char* mark : {"\\left", "\\right", "\\!", "\\,", "\\$", "$", "\\%", "%", "**"})
    replace_all(text, mark, "");
  for (const char* fraction : {"\\dfrac", "\\tfrac"}) replace_all(text, fraction, "\\frac");
  replace_all(text, "{,}", ",");
  if (text.starts_with("\\text{") && braced(text.substr(6)) && text.ends_with('}'))
    text = text.substr(6, text.size() - 7);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::optional<double> decimal(std::string text) {
  // A comma parts thousands only before three digits.
  for (size_t at = text.find(','); at != nowhere; at = text.find(',', at)) {
    if (std::min(text.find_first_not_of("0123456789", at + 1), text.size()) != at + 4) return std::nullopt;
    text.erase(at, 1);
  }
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() && std::isfinite(value) ? std::optional(value)
                                                                                          : std::nullopt;
}

std::optional<double> number_of(std::string text) {
  if (const size_t at = text.find("\\frac{"); at <= 1 && (at == 0 || text[0] == '-') && text.ends_with('}')) {
    text.erase(at, 6).pop_back();
    replace_all(text, "}{", "/");
  }
  const size_t slash = text.find('/');
  if (slash == nowhere) return decimal(text);
  const auto above = decimal(text.substr(0, slash));
  const auto below = decimal(text.substr(slash + 1));
  return above && below && *below != 0 ? std::optional(*above / *below) : std::nullopt;
}

bool is_formula(std::string_view text) {
  constexpr std::array marks = {"^", "+", "*", "_", "\\sqrt", "\\pi", "frac{"};
  return std::ranges::any_of(marks, [&](const char* mark) { return text.find(mark) != nowhere; });
}

std::string_view last_number(std::string_view text) {
  static const auto number =
      tokenizer::Regex::perl(R"((?:(?<![\w)])-\$?)?(?:\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|\.\d+)(?:/\d+)?)");
  std::vector<ByteSpan> matches;
  number.find_all(text, matches);
  return matches.empty() ? "" : text.substr(matches.back().begin, matches.back().end - matches.back().begin);
}

std::string_view last_line(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  return after_last(text, "\n").value_or(text);
}

}  // namespace

bool same_final_answer(std::string_view completion, std::string_view solution) {
  const std::string wanted = plain(marked_answer(solution).value_or(solution));
  const std::optional<std::string_view> marked = marked_answer(completion);
  const std::optional<double> value = number_of(wanted);
  if (!value) return !wanted.empty() && plain(marked.value_or(last_line(completion))) == wanted;
  std::optional<double> given = marked ? number_of(plain(*marked)) : std::nullopt;
  // A marked answer may have a unit or a few words around its number, but no formula.
  if (!given && !is_formula(marked.value_or(""))) given = number_of(plain(last_number(marked.value_or(completion))));
  return given && std::abs(*given - *value) <= 1e-12 * std::abs(*value);
}

}  // namespace burnish
