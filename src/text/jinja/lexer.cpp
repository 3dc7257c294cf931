#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/files/encoding.h"
#include "text/jinja/unicode.h"
#include "text/jinja/value.h"

namespace burnish::jinja {
namespace {

using Type = Token::Type;

constexpr std::string_view decimal_digits = "0123456789";

std::string normalize_line_ends(std::string_view source) {
  std::string text;
  for (size_t at = 0; at < source.size(); ++at) {
    if (source.substr(at).starts_with("\r\n")) ++at;
    text += source[at] == '\r' ? '\n' : source[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : text_(source) {}

  std::vector<Token> run() {
    while (at_ < text_.size()) {
      const size_t tag = find_tag(at_);
      read_data(tag);
      if (tag < text_.size()) read_tag();
    }
    emit(Type::end, "");
    return std::move(tokens_);
  }

  [[nodiscard]] int line() const { return line_; }

 private:
  [[nodiscard]] bool is_one_of(size_t at, std::string_view letters) const {
    return at < text_.size() && letters.find(text_[at]) != npos;
  }

  [[nodiscard]] std::string_view rest() const { return text_.substr(at_); }

  void move_to(size_t at) {
    line_ += static_cast<int>(std::ranges::count(text_.substr(at_, at - at_), '\n'));
    at_ = at;
  }

  bool take(std::string_view expected) {
    if (!rest().starts_with(expected)) return false;
    move_to(at_ + expected.size());
    return true;
  }

  void skip_space() { move_to(unicode::skip_space(text_, at_)); }

  void emit(Type type, std::string_view text) { tokens_.push_back({type, std::string(text), line_}); }

  /// Where the next tag opens, or the end.
  [[nodiscard]] size_t find_tag(size_t from) const {
    size_t at = text_.find('{', from);
    while (at != npos && !is_one_of(at + 1, "{%#")) at = text_.find('{', at + 1);
    return std::min(at, text_.size());
  }

  /// Where the inside of the tag that opens at `tag` begins.
  [[nodiscard]] size_t inside_of(size_t tag) const { return tag + (is_one_of(tag + 2, "-+") ? 3 : 2); }

  /// If the tag at `tag` is `{% word %}`, where its closer begins.
  [[nodiscard]] size_t match_bare_block(size_t tag, std::string_view word) const {
    const size_t start = unicode::skip_space(text_, inside_of(tag));
    if (text_[tag + 1] != '%' || !text_.substr(start).starts_with(word)) return npos;
    const size_t closer = unicode::skip_space(text_, start + word.size());
    return text_.substr(closer + (is_one_of(closer, "-+") ? 1 : 0)).starts_with("%}") ? closer : npos;
  }

  /// Emits the text before the tag at `tag`, less the white space that the tag strips.
  void read_data(size_t tag) {
    std::string_view data = text_.substr(at_, tag - at_);
    if (is_one_of(tag + 2, "-")) {
      data = unicode::trim_end(data);
    } else if (is_one_of(tag + 1, "%#") && !is_one_of(tag + 2, "+")) {
      const size_t line_start = data.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || at_ == 0 || text_[at_ - 1] == '\n';
      if (starts_line && unicode::skip_space(data, line_start) == data.size()) data = data.substr(0, line_start);
    }
    if (!data.empty()) emit(Type::data, data);
    move_to(tag);
  }

  /// Takes a closer such as `%}` or `-%}`, and the white space that it strips.
  bool take_closer(std::string_view closer, bool trims_line_end) {
    if (is_one_of(at_, closer == "}}" ? "-" : "-+") && rest().substr(1).starts_with(closer)) {
      const bool strips = text_[at_] == '-';
      move_to(at_ + 3);
      if (strips) skip_space();
      return true;
    }
    if (!take(closer)) return false;
    if (trims_line_end) take("\n");
    return true;
  }

  void read_tag() {
    if (const size_t closer = match_bare_block(at_, "raw"); closer != npos) return read_raw(closer);
    const char opener = text_[at_ + 1];
    move_to(inside_of(at_));
    if (opener == '#') return skip_comment();

    const bool is_block = opener == '%';
    const std::string_view closer = is_block ? "%}" : "}}";
    const int first_line = line_;
    emit(is_block ? Type::block_begin : Type::print_begin, "");
    open_brackets_.clear();
    for (skip_space(); at_ < text_.size(); skip_space()) {
      if (const int line = line_; open_brackets_.empty() && take_closer(closer, is_block)) {
        tokens_.push_back({is_block ? Type::block_end : Type::print_end, std::string(closer), line});
        return;
      }
      read_token();
    }
    line_ = first_line;
    fail_syntax(fmt::format("the tag is never closed by {}", in_quotes(closer)));
  }

  void read_raw(size_t closer) {
    move_to(closer);
    take_closer("%}", false);
    size_t tag = find_tag(at_);
    while (tag < text_.size() && match_bare_block(tag, "endraw") == npos) tag = find_tag(tag + 1);
    if (tag == text_.size()) fail_syntax(R"("raw" is never closed by "endraw")");
    read_data(tag);
    move_to(match_bare_block(tag, "endraw"));
    take_closer("%}", true);
  }

  void skip_comment() {
    const size_t end = text_.find("#}", at_);
    if (end == npos) fail_syntax("the comment is never closed");
    move_to(end > at_ && is_one_of(end - 1, "-+") ? end - 1 : end);
    take_closer("#}", true);
  }

  void read_token() {
    if (is_one_of(at_, decimal_digits)) return read_number();
    if (is_one_of(at_, "'\"")) return read_string();
    size_t end = at_;
    for (size_t after = end; end < text_.size(); end = after) {
      const char32_t code = unicode::next(text_, after);
      if (code != '_' && !unicode::is_letter(code) && !unicode::is_decimal(code)) break;
    }
    if (end == at_) return read_symbol();
    emit(Type::name, text_.substr(at_, end - at_));
    move_to(end);
  }

  void read_symbol() {
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (take(pair)) return emit(Type::symbol, pair);
    }
    const std::string_view symbol = rest().substr(0, unicode::offset_of(rest(), 1));
    if (const size_t bracket = std::string_view("([{").find(symbol); bracket != npos) {
      open_brackets_ += ")]}"[bracket];
    } else if (open_brackets_.ends_with(symbol)) {
      open_brackets_.pop_back();
    } else if (!is_one_of(at_, "+-*/%~<>=.:|,")) {
      fail_syntax(fmt::format("unexpected {}", in_quotes(symbol)));
    }
    emit(Type::symbol, symbol);
    take(symbol);
  }

  [[nodiscard]] size_t skip_digits(size_t at, std::string_view digits = decimal_digits) const {
    while (is_one_of(at, digits) || (is_one_of(at, "_") && is_one_of(at + 1, digits))) ++at;
    return at;
  }

  void read_number() {
    const bool has_radix = text_[at_] == '0' && is_one_of(at_ + 1, "xXoObB");
    const size_t integer_end = has_radix ? skip_digits(at_ + 2, "0123456789abcdefABCDEF") : skip_digits(at_);
    size_t end = integer_end;
    // In `rows.0.1` the numbers are indices.
    if (!has_radix && text_[at_ - 1] != '.') {
      if (is_one_of(end, ".") && is_one_of(end + 1, decimal_digits)) end = skip_digits(end + 1);
      const size_t exponent = end + (is_one_of(end + 1, "+-") ? 2 : 1);
      if (is_one_of(end, "eE") && is_one_of(exponent, decimal_digits)) end = skip_digits(exponent);
    }
    emit(end == integer_end ? Type::integer : Type::real, text_.substr(at_, end - at_));
    std::erase(tokens_.back().text, '_');
    move_to(end);
  }

  void read_string() {
    std::string decoded;
    size_t at = at_ + 1;
    while (at < text_.size() && text_[at] != text_[at_]) {
      if (text_[at] == '\\' && at + 1 < text_.size()) {
        at = decode_escape(at + 1, decoded);
      } else {
        decoded += text_[at++];
      }
    }
    if (at == text_.size()) fail_syntax("the string is never closed");
    emit(Type::string, decoded);
    move_to(at + 1);
  }

  /// Decodes the Python escape whose letter is at `at`, and returns where it ends.
  size_t decode_escape(size_t at, std::string& decoded) const {
    const char letter = text_[at];
    if (letter == 'N') refuse("the escape \\N");
    if (const size_t simple = std::string_view("\\'\"abfnrtv").find(letter); simple != npos) {
      decoded += "\\'\"\a\b\f\n\r\t\v"[simple];
    } else if (is_one_of(at, "01234567xuU")) {
      const bool is_octal = is_one_of(at, decimal_digits);
      const size_t width = is_octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      const std::string_view digits = text_.substr(is_octal ? at : at + 1, width);
      uint32_t code = 0;
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr;
      const bool is_whole = is_octal || std::cmp_equal(end - digits.data(), width);
      if (!is_whole || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
        fail_syntax(fmt::format("the escape \\{}{} names no character", letter, printable(digits)));
      }
      append_utf8(decoded, code);
      return static_cast<size_t>(end - text_.data());
    } else if (letter != '\n') {
      decoded += {'\\', letter};
    }
    return at + 1;
  }

  std::string_view text_;
  size_t at_ = 0;
  int line_ = 1;
  /// The closers that the current tag still needs. Until it has them, `}}` does not end it.
  std::string open_brackets_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, std::string_view origin) {
  const std::string text = normalize_line_ends(source);
  Lexer lexer(text);
  try {
    return lexer.run();
  } catch (const InputError& error) {
    throw error.at(place_of(origin, lexer.line()));
  }
}

void fail_syntax(std::string_view problem) {
  throw InputError(fmt::format("not a valid chat template: {}.", problem), "Fix the Jinja syntax there.");
}

std::string place_of(std::string_view origin, int line) { return fmt::format("{}:{}", origin, line); }

}  // namespace burnish::jinja
