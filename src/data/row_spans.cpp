#include "data/row_spans.h"

#include <algorithm>
#include <optional>
#include <string>

#include <fmt/format.h>

#include "core/error.h"

namespace burnish {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view white_space = " \t\r\n";

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != npos; }

/// The offset of the quote that closes the string opened at `at`, or npos when its line ends first.
size_t closing_quote(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '\n'; ++at) {
    if (text[at] == '"') return at;
    if (text[at] == '\\' && !text.substr(at + 1).starts_with('\n')) ++at;
  }
  return npos;
}

/// Whether what follows a value on its line could follow a row. A stray quote can make a value seem to end early.
bool may_follow_row(std::string_view rest) {
  const size_t next = rest.find_first_not_of(" \t\r");
  return next == npos || is_one_of(rest[next], "\n,{[]") || rest.substr(next).starts_with("\xef\xbb\xbf");
}

/// The length of the value that starts `text`, going by brackets and quotes alone; none when those do not pair up.
std::optional<size_t> balanced_length(std::string_view text) {
  int depth = 0;
  char previous = ',';
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (depth == 0 && at > 0 && is_one_of(letter, ",]\n")) return at;
    if (letter == '"') {
      at = closing_quote(text, at);
      if (at == npos) return std::nullopt;
    } else if (letter == '{' || letter == '[') {
      // No value may start here, so this is the next row, and ours was left open.
      if (!is_one_of(previous, "[,:") || ++depth > max_json_depth) return std::nullopt;
    } else if (letter == '}' || letter == ']') {
      if (--depth <= 0) return may_follow_row(text.substr(at + 1)) ? std::optional(at + 1) : std::nullopt;
    }
    if (!is_one_of(letter, white_space)) previous = letter;
  }
  return std::nullopt;
}

/// The length of a broken row: up to the next line that opens an object no deeper than `indent`, if there is one.
size_t broken_length(std::string_view text, size_t indent) {
  for (size_t end = text.find('\n'); end != npos; end = text.find('\n', end + 1)) {
    const size_t first = text.find_first_not_of(" \t", end + 1);
    if (first != npos && text[first] == '{' && first - end - 1 <= indent) return end;
  }
  return text.size();
}

class RowFinder {
 public:
  RowFinder(std::string_view text, std::string_view file) : rest_(text), file_(file) {}

  std::vector<RowSpan> run() && {
    while (!rest_.empty()) {
      const char letter = rest_.front();
      if (letter == '[' && !array_line_) {
        array_line_ = line_;
        advance(1);
      } else if (letter == ']' && array_line_) {
        array_line_.reset();
        advance(1);
      } else if (letter == ',' || is_one_of(letter, white_space)) {
        advance(1);
      } else if (rest_.starts_with("\xef\xbb\xbf")) {
        // Files joined with `cat` keep their byte-order marks.
        rest_.remove_prefix(3);
      } else if (letter == '#' || rest_.starts_with("//") || rest_.starts_with("```")) {
        advance(std::min(rest_.find('\n'), rest_.size()));
      } else {
        take_row();
      }
    }
    if (array_line_) reject_open_array();
    return std::move(rows_);
  }

 private:
  void take_row() {
    const auto balanced = array_line_ || rest_.front() == '{' ? balanced_length(rest_) : std::nullopt;
    const std::string_view text = rest_.substr(0, balanced ? *balanced : broken_length(rest_, indent_));
    rows_.push_back({.text = text.substr(0, text.find_last_not_of(white_space) + 1), .line = line_, .indent = indent_});
    advance(text.size());
  }

  void advance(size_t length) {
    const std::string_view passed = rest_.substr(0, length);
    const size_t last_break = passed.rfind('\n');
    line_ += std::ranges::count(passed, '\n');
    indent_ = last_break == npos ? indent_ + std::ssize(passed) : std::ssize(passed.substr(last_break + 1));
    rest_.remove_prefix(length);
  }

  /// Any number of rows may be lost, so this cannot pass as one bad row.
  [[noreturn]] void reject_open_array() const {
    // A broken last row has swallowed the bracket, and its own error says more.
    if (!rows_.empty()) std::ignore = rows_.back().parse(file_);
    throw InputError(fmt::format("{}:{}: the file ends inside the array that starts on line {}.", file_,
                                 rows_.empty() ? line_ : rows_.back().line, *array_line_),
                     "The file is cut short. Copy or write it again.");
  }

  std::string_view rest_;
  std::string_view file_;
  int64_t line_ = 1;
  int64_t indent_ = 0;
  /// Where the array that holds the rows was opened, while we are inside it.
  std::optional<int64_t> array_line_;
  std::vector<RowSpan> rows_;
};

}  // namespace

Json RowSpan::parse(std::string_view file) const {
  try {
    return parse_json(text, file, line);
  } catch (const InputError&) {
    // Fails in the same way, but with the column as an editor counts it.
    return parse_json(std::string(indent, ' ').append(text), file, line);
  }
}

std::vector<RowSpan> find_rows(std::string_view text, std::string_view file) { return RowFinder(text, file).run(); }

}  // namespace burnish
