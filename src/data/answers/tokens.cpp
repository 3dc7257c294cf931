#include "data/answers/tokens.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "core/strings.h"
#include "text/tokenizer/unicode.h"

namespace burnish::answers {
namespace {

using Kind = Token::Kind;

constexpr std::string_view spacing =
    R"(\, \; \: \! \quad \qquad \left \right \big \Big \bigg \Bigg \bigl \bigr \Bigl \Bigr \displaystyle \textstyle )"
    R"(\( \) \[ \] \rm \bf $ ~ `)";
constexpr std::string_view text_commands = R"(\text \textbf \textit \textrm \textnormal \mbox)";
constexpr std::string_view font_commands = R"(\mathrm \mathbf \mathit \mathsf \boldsymbol \operatorname \boxed)";
constexpr std::string_view bare_commands = "pi sqrt sin cos tan cot sec csc arcsin arccos arctan ln log exp";

/// Other spellings, and what is read in their place.
const std::map<std::string_view, std::string_view> synonyms = {{"\\dfrac", "\\frac"},
                                                               {"\\tfrac", "\\frac"},
                                                               {"\\cfrac", "\\frac"},
                                                               {"\\dbinom", "\\binom"},
                                                               {"\\tbinom", "\\binom"},
                                                               {"\\times", "*"},
                                                               {"\\cdot", "*"},
                                                               {"\\ast", "*"},
                                                               {"\\div", "/"},
                                                               {"\\%", "%"},
                                                               {"\\lt", "<"},
                                                               {"\\gt", ">"},
                                                               {"\\leq", "\\le"},
                                                               {"\\leqslant", "\\le"},
                                                               {"<=", "\\le"},
                                                               {"\\geq", "\\ge"},
                                                               {"\\geqslant", "\\ge"},
                                                               {">=", "\\ge"},
                                                               {"\\neq", "\\ne"},
                                                               {"\\lbrace", "\\{"},
                                                               {"\\rbrace", "\\}"},
                                                               {"\\lvert", "|"},
                                                               {"\\rvert", "|"},
                                                               {"\\vert", "|"},
                                                               {"\\varnothing", "\\emptyset"},
                                                               {"\\circ", "\\degree"},
                                                               {"\\rightarrow", "\\to"},
                                                               {"\\leftarrow", "\\gets"},
                                                               {"infinity", "\\infty"},
                                                               {"−", "-"},
                                                               {"–", "-"},
                                                               {"×", "*"},
                                                               {"·", "*"},
                                                               {"⋅", "*"},
                                                               {"÷", "/"},
                                                               {"±", "\\pm"},
                                                               {"π", "\\pi"},
                                                               {"√", "\\sqrt"},
                                                               {"∞", "\\infty"},
                                                               {"°", "\\degree"},
                                                               {"≤", "\\le"},
                                                               {"≥", "\\ge"},
                                                               {"≠", "\\ne"},
                                                               {"≈", "\\approx"},
                                                               {"∈", "\\in"},
                                                               {"∪", "\\cup"},
                                                               {"∅", "\\emptyset"},
                                                               {"²", "^{2}"},
                                                               {"³", "^{3}"},
                                                               {"½", "\\frac{1}{2}"},
                                                               {"¼", "\\frac{1}{4}"},
                                                               {"¾", "\\frac{3}{4}"},
                                                               {"’", "'"},
                                                               {"。", ". "},
                                                               {"，", ", "},
                                                               {"：", ": "},
                                                               {"百", " hundred "},
                                                               {"千", " thousand "},
                                                               {"万", "*10000"},
                                                               {"亿", "*100000000"},
                                                               {"或", " or "},
                                                               {"不", " not "}};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_ascii_letter(char32_t code) { return code < 0x80 && std::isalpha(static_cast<int>(code)) != 0; }

/// Latin and Cyrillic. Greek letters are mathematics.
bool is_letter(char32_t code) {
  return is_ascii_letter(code) || (code >= 0xc0 && code < 0x250 && code != U'×' && code != U'÷') ||
         (code >= 0x400 && code < 0x500);
}

bool is_east_asian(char32_t code) { return (code >= 0x3040 && code < 0xa000) || (code >= 0xac00 && code < 0xd7b0); }
bool is_emoji(char32_t code) { return (code >= 0x2600 && code < 0x2795) || code == 0xfe0f || code >= 0x1f300; }

class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) step();
    return std::move(tokens_);
  }

 private:
  enum class Group { plain, font, text };

  void step() {
    const auto [code, length] = tokenizer::character_at(rest_, 0);
    if (code == '\n') {
      // A bracket that prose leaves open must not change how later numbers are read.
      brackets_ = 0;
      add(Kind::line_break, take(1));
      spaced_ = true;
    } else if (tokenizer::is_white_space(code) || is_emoji(code) || rest_.starts_with("\\ ")) {
      take(code == '\\' ? 2 : length);
      spaced_ = true;
    } else if (is_digit(peek(0)) || (code == '.' && is_digit(peek(1)) && !touches_operand())) {
      number();
    } else if (is_letter(code)) {
      word();
    } else if (rest_.starts_with("!=") && spaced_) {
      take(2);
      add(Kind::symbol, "\\ne");
    } else if (rest_.starts_with("**")) {
      // Python's power stands between two operands, and Markdown's bold does not.
      const bool is_power = touches_operand() && (is_digit(peek(2)) || peek(2) == '(');
      take(2);
      if (is_power) add(Kind::symbol, "^");
    } else if (code == '\\' && rest_.size() > 1) {
      size_t end = 1;
      while (is_ascii_letter(peek(end))) ++end;
      symbol(take(end > 1 ? end : 1 + tokenizer::character_at(rest_, 1).length));
    } else if (is_east_asian(code) && !synonyms.contains(rest_.substr(0, length))) {
      add(Kind::word, take(length), true);
    } else {
      symbol(take(rest_.starts_with("<=") || rest_.starts_with(">=") ? 2 : length));
    }
  }

  void number() {
    std::string text(take(digits_from(0)));
    if (!text.empty() && text.size() <= 3 && text[0] != '0') {
      while (const size_t mark = thousands_mark()) text += take(mark + 3).substr(mark);
    }
    if (peek(0) == '.' && (is_digit(peek(1)) || rest_.starts_with(".\\overline"))) text += take(1 + digits_from(1));
    if (peek(0) == 'e' || peek(0) == 'E') {
      const size_t start = peek(1) == '-' || peek(1) == '+' ? 2 : 1;
      if (const size_t digits = digits_from(start)) text += lower_case(std::string(take(start + digits)));
    }
    add(Kind::number, text);
  }

  /// The length of a mark that comes next, before three digits. In brackets a plain comma parts items, as in [0,100].
  [[nodiscard]] size_t thousands_mark() const {
    for (const std::string_view mark : {",\\!", "{,}", "\\,", "\u202f", "\u2009", ","}) {
      if (rest_.starts_with(mark) && digits_from(mark.size()) == 3 && (mark != "," || brackets_ == 0))
        return mark.size();
    }
    return 0;
  }

  void word() {
    size_t end = 0;
    bool is_text = in(Group::text);
    while (end < rest_.size()) {
      const auto [code, length] = tokenizer::character_at(rest_, end);
      if (!is_letter(code)) break;
      is_text = is_text || length > 1;
      end += length;
    }
    const std::string text(take(end));
    if (is_among(text, bare_commands)) return add(Kind::symbol, "\\" + text);
    if (const std::string lower = lower_case(text); synonyms.contains(lower)) return symbol(lower);
    // In \mathrm{}, several letters are a unit, and one is still a variable.
    is_text = is_text || (end > 1 && in(Group::font));
    add(end == 1 && !is_text ? Kind::letter : Kind::word, is_text ? lower_case(text) : text, is_text);
  }

  void symbol(std::string_view text) {
    if (const auto other = synonyms.find(text); other != synonyms.end()) {
      const std::string_view after = std::exchange(rest_, other->second);
      while (!rest_.empty()) step();
      rest_ = after;
    } else if (is_among(text, spacing)) {
      if (is_among(text, R"(\left \right)") && peek(0) == '.') take(1);
      spaced_ = spaced_ || (text != "$" && text != "\\!");
    } else if (is_among(text, text_commands) || is_among(text, font_commands)) {
      while (peek(0) == ' ') take(1);
      if (peek(0) != '{') return;
      take(1);
      groups_.push_back(is_among(text, text_commands) ? Group::text : Group::font);
    } else if (text == "}" && (in(Group::text) || in(Group::font))) {
      groups_.pop_back();
    } else {
      if (text == "{") groups_.push_back(Group::plain);
      if (text == "}" && !groups_.empty()) groups_.pop_back();
      add(Kind::symbol, text);
      if (text != "{" && text != "}") brackets_ = std::max(0, brackets_ + nesting_of(tokens_.back()));
    }
  }

  [[nodiscard]] bool in(Group group) const { return !groups_.empty() && groups_.back() == group; }
  [[nodiscard]] char peek(size_t ahead) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  [[nodiscard]] bool touches_operand() const {
    if (spaced_ || tokens_.empty()) return false;
    const Token& last = tokens_.back();
    return last.is(")") || (last.kind != Kind::symbol && !last.is_text);
  }

  [[nodiscard]] size_t digits_from(size_t start) const {
    size_t end = start;
    while (is_digit(peek(end))) ++end;
    return end - start;
  }

  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void add(Kind kind, std::string_view text, bool is_text = false) {
    tokens_.push_back({kind, std::string(text), std::exchange(spaced_, false), is_text});
  }

  std::string_view rest_;
  std::vector<Token> tokens_;
  std::vector<Group> groups_;
  int brackets_ = 0;
  bool spaced_ = false;
};

}  // namespace

bool Token::is(std::string_view choices) const {
  return is_among(kind == Kind::word ? lower_case(text) : text, choices);
}

std::vector<Token> tokens_of(std::string_view text) { return Lexer(text).run(); }

bool is_among(std::string_view word, std::string_view choices) {
  while (!choices.empty()) {
    const size_t end = std::min(choices.find(' '), choices.size());
    if (choices.substr(0, end) == word) return true;
    choices.remove_prefix(std::min(end + 1, choices.size()));
  }
  return false;
}

int nesting_of(const Token& token) {
  return token.is(R"(( [ { \{ \langle)") ? 1 : token.is(R"() ] } \} \rangle)") ? -1 : 0;
}

}  // namespace burnish::answers
