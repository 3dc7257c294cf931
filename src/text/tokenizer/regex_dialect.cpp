#include "text/tokenizer/regex_dialect.h"

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {
namespace {

constexpr size_t npos = std::string_view::npos;

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != npos; }

/// Oniguruma's \w. Outside a class it also takes Latin-1's superscripts and fractions.
std::string word_class(bool negated, bool in_class) {
  return fmt::format(R"([{}\p{{Alphabetic}}\p{{M}}\p{{Nd}}\p{{Pc}}{}])", negated ? "^" : "", in_class ? "" : "²³¹¼½¾");
}

/// Oniguruma takes a script's name for that script alone; PCRE2 would add what it shares, such as "。" for Han.
bool is_script(std::string_view name) {
  constexpr auto scripts = std::to_array<std::string_view>(
      {"Arabic",   "Armenian", "Bengali",  "Bopomofo", "Common", "Cyrillic",  "Devanagari", "Ethiopic",
       "Georgian", "Greek",    "Gujarati", "Gurmukhi", "Han",    "Hangul",    "Hebrew",     "Hiragana",
       "Kannada",  "Katakana", "Khmer",    "Lao",      "Latin",  "Malayalam", "Mongolian",  "Myanmar",
       "Oriya",    "Sinhala",  "Tamil",    "Telugu",   "Thai",   "Tibetan"});
  return std::ranges::find(scripts, name) != scripts.end();
}

class Translator {
 public:
  explicit Translator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string run() && {
    while (!rest_.empty()) {
      if (class_depth_ > 0) {
        class_member();
      } else {
        element();
      }
    }
    return std::move(result_);
  }

 private:
  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_character() { return take(character_at(rest_, 0).length); }

  std::string_view take_through(char last) { return take(std::min(rest_.find(last), rest_.size()) + 1); }

  [[noreturn]] void refuse(std::string_view construct) const {
    throw InputError(
        fmt::format("the pattern {} uses {}, which is not supported.", in_quotes(pattern_), printable(construct)),
        "Write the pattern without it.");
  }

  void element() {
    if (const size_t length = interval_length(); length > 0) return interval(length);
    const char letter = rest_[0];
    if (letter == '(') return open_group();
    if (letter == ')' && !groups_.empty()) {
      atom_ = groups_.back();
      groups_.pop_back();
    } else if (!is_one_of(letter, "*+?")) {
      atom_ = result_.size();
    }
    if (letter == '\\') return escape();
    if (letter == '[') return open_class();
    if (letter == '{') result_ += '\\';
    result_ += take_character();
  }

  /// The length of the "{2}" or "{1,3}" that comes next, or 0.
  [[nodiscard]] size_t interval_length() const {
    if (rest_[0] != '{') return 0;
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    return end != npos && rest_[end] == '}' && rest_.find_first_of("0123456789") < end ? end + 1 : 0;
  }

  /// In "a{1,3}+" and "a{2}?" the last sign repeats all before it, where PCRE2 would make it possessive or lazy.
  void interval(size_t length) {
    const std::string_view counts = take(length);
    result_ += counts;
    if (rest_.starts_with('+') || (rest_.starts_with('?') && !is_one_of(',', counts))) {
      result_.insert(atom_, "(?:");
      result_ += ')';
    }
  }

  void open_group() {
    groups_.push_back(result_.size());
    result_ += take(1);
    if (rest_.starts_with('*')) refuse("(*...)");
    if (!rest_.starts_with('?')) return;
    result_ += take(1);
    bool has_flags = false;
    for (; !rest_.empty() && is_one_of(rest_[0], "im-"); has_flags = true) {
      const char flag = take(1)[0];
      result_ += flag == 'm' ? 's' : flag;
    }
    if (rest_.empty()) return;
    // Past the start, a bare "(?i)" would also regroup the alternatives that follow it.
    const bool leading_flags = has_flags && rest_[0] == ')' && groups_.back() == 0;
    if (!leading_flags && !is_one_of(rest_[0], ":=!<>"))
      refuse("a group that starts with (?" + std::string(take_character()));
  }

  void open_class() {
    if (rest_.starts_with("[:") && class_depth_ > 0) refuse(take_through(']'));
    ++class_depth_;
    result_ += take(rest_.starts_with("[^") ? 2 : 1);
    if (rest_.starts_with(']')) result_ += "\\" + std::string(take(1));
  }

  void class_member() {
    const char letter = rest_[0];
    if (letter == '\\') return escape();
    if (letter == '[') return open_class();
    if (letter == ']') --class_depth_;
    // Doubled, these are operators to PCRE2. Only "&&" is one to Oniguruma.
    if (letter == '|' || letter == '~' || (letter == '-' && result_.ends_with('-'))) result_ += '\\';
    result_ += take_character();
  }

  void escape() {
    take(1);
    if (rest_.empty()) refuse("a final backslash");
    const std::string_view name = take_character();
    const bool in_class = class_depth_ > 0;
    switch (const char letter = name[0]) {
      case 's':  // PCRE2's own \s also takes U+180E.
      case 'S':
        result_ += letter == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})";
        return;
      case 'w':
      case 'W':
        result_ += word_class(letter == 'W', in_class);
        return;
      case 'h':
      case 'H':
        result_ += letter == 'h' ? R"(\p{ASCII_Hex_Digit})" : R"(\P{ASCII_Hex_Digit})";
        return;
      case 'b':
      case 'B':
        result_ += in_class ? fmt::format("\\{}", letter) : word_boundary(letter == 'B');
        return;
      case 'p':
      case 'P':
        return property(letter);
      case 'u':
        result_ +=
            fmt::format("\\x{{{}}}", take(std::min<size_t>(4, rest_.find_first_not_of("0123456789abcdefABCDEF"))));
        return;
      case 'x':
        // Without braces, it names one byte of a character there.
        if (!rest_.empty() && is_one_of(rest_[0], "89abcdefABCDEF")) refuse("\\x for a byte above 7f");
        result_ += fmt::format("\\x{}", rest_.starts_with('{') ? take_through('}') : "");
        return;
      case 'v':
        result_ += "\\x0b";
        return;
      default:
        if (is_one_of(letter, "cCEgGijIJKlLmMoOqQTUVyY")) refuse(fmt::format("\\{}", letter));
        result_ += fmt::format("\\{}", name);
    }
  }

  static std::string word_boundary(bool negated) {
    return fmt::format("(?:(?<={0})(?{1}{0})|(?<!{0})(?{2}{0}))", word_class(false, false), negated ? '=' : '!',
                       negated ? '!' : '=');
  }

  void property(char letter) {
    if (!rest_.starts_with('{')) refuse("\\p without braces");
    const std::string_view braced = take_through('}');
    const bool script = braced.ends_with('}') && is_script(braced.substr(1, braced.size() - 2));
    result_ += fmt::format("\\{}{{{}{}", letter, script ? "sc:" : "", braced.substr(1));
  }

  std::string_view pattern_;
  std::string_view rest_;
  std::string result_;
  /// Where in the result the last thing that can be repeated starts, and where each open group does.
  size_t atom_ = 0;
  std::vector<size_t> groups_;
  int class_depth_ = 0;
};

}  // namespace

std::string oniguruma_to_pcre2(std::string_view pattern) { return Translator(pattern).run(); }

}  // namespace burnish::tokenizer
