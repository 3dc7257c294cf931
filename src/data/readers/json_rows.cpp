#include "data/readers/json_rows.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "data/readers/row_json.h"
#include "data/readers/wrapped_rows.h"

namespace burnish {
namespace {

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != npos; }

/// The offset of the quote that closes the string opened at `at`, or npos when its line ends first.
size_t end_of_string(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '\n'; ++at) {
    if (text[at] == '"') return at;
    if (text[at] == '\\' && !text.substr(at + 1).starts_with('\n')) ++at;
  }
  return npos;
}

/// Whether what follows a value on its line could follow a row. A stray quote can make a value seem to end early.
bool may_follow_row(std::string_view rest) {
  const size_t next = rest.find_first_not_of(" \t\r");
  return next == npos || is_one_of(rest[next], "\n,{[]") || rest.substr(next).starts_with(byte_order_mark);
}

/// The length of the value that starts `text`, going by brackets and quotes alone; none when those do not pair up.
std::optional<size_t> balanced_length(std::string_view text) {
  int depth = 0;
  char previous = ',';
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (depth == 0 && at > 0 && is_one_of(letter, ",]\n")) return at;
    if (letter == '"') {
      at = end_of_string(text, at);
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

class JsonReader final : public RowReader {
 public:
  /// `rows` is a part of the file's `text`.
  JsonReader(std::string_view text, std::string_view rows, std::string file) : rest_(text), file_(std::move(file)) {
    advance(rows.data() - text.data());
    rest_ = rows;
    look_ahead();
  }

  std::optional<RowSpan> next() override {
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
      } else if (rest_.starts_with(byte_order_mark)) {
        // Files joined with `cat` keep theirs.
        rest_.remove_prefix(byte_order_mark.size());
      } else if (is_remark(rest_)) {
        advance(std::min(rest_.find('\n'), rest_.size()));
      } else {
        return last_ = take_row();
      }
    }
    if (array_line_) reject_open_array();
    return std::nullopt;
  }

  [[nodiscard]] Json parse(const RowSpan& row) const override {
    const std::string indexed = row.index ? fmt::format("{}[{}]", file_, *row.index) : "";
    const std::string& place = row.index ? indexed : file_;
    try {
      Json json = parse_row_json(row.text, place, row.line);
      if (holds_texts_ && json.is_string()) return {{"text", std::move(json)}};
      return json;
    } catch (const InputError& error) {
      constexpr int64_t longest_indent = 4096;
      if (row.indent > longest_indent) {
        throw InputError(fmt::format("{} The row starts at byte {} of its line.", error.problem(), row.indent + 1));
      }
    }
    try {
      // Fails in the same way, but with the column as an editor counts it.
      return parse_row_json(std::string(row.indent, ' ').append(row.text), place, row.line);
    } catch (const InputError& error) {
      throw InputError(error.problem());
    }
  }

 private:
  /// The first two items of an array tell how its rows are named, and what they are.
  void look_ahead() {
    JsonReader scout = *this;
    try {
      const std::optional<RowSpan> first = scout.next();
      if (!first || !scout.array_line_) return;
      holds_texts_ = first->text.starts_with('"');
      const std::optional<RowSpan> second = scout.next();
      is_indexed = second && second->line == first->line;
    } catch (const InputError&) {
      // A broken first row has swallowed the others. It is reported when its turn comes.
      is_indexed = scout.last_ && scout.last_->line == scout.array_line_ && scout.line_ <= scout.last_->line + 1;
    }
  }

  RowSpan take_row() {
    const auto balanced = array_line_ || rest_.front() == '{' ? balanced_length(rest_) : std::nullopt;
    const std::string_view text = rest_.substr(0, balanced ? *balanced : broken_length(rest_, indent_));
    const RowSpan row{.text = text.substr(0, text.find_last_not_of(white_space) + 1),
                      .line = line_,
                      .indent = indent_,
                      .index = is_indexed ? std::optional(taken_++) : std::nullopt};
    advance(text.size());
    return row;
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
    if (last_) std::ignore = parse(*last_);
    throw InputError(fmt::format("{}:{}: the file ends inside the array that starts on line {}.", file_,
                                 last_ ? last_->line : line_, *array_line_),
                     "The file is cut short. Copy or write it again.");
  }

  std::string_view rest_;
  std::string file_;
  int64_t line_ = 1;
  int64_t indent_ = 0;
  /// Where the array that holds the rows was opened, while we are inside it.
  std::optional<int64_t> array_line_;
  std::optional<RowSpan> last_;
  int64_t taken_ = 0;
  bool holds_texts_ = false;
};

}  // namespace

std::unique_ptr<RowReader> json_rows(std::string_view text, const std::string& file, const std::string& field,
                                     std::span<const std::string> columns) {
  const std::optional<WrappedRows> wrapped = find_wrapped_rows(text, file, field, columns);
  auto reader = std::make_unique<JsonReader>(text, wrapped ? wrapped->array : text, file);
  if (wrapped && field.empty())
    reader->notes.push_back(fmt::format("The rows are the list under {}.", in_quotes(wrapped->key)));
  return reader;
}

bool starts_like_json(std::string_view text) {
  const auto skip = [&](size_t count) {
    text.remove_prefix(std::min(text.find_first_not_of(white_space, count), text.size()));
  };
  for (skip(0); is_remark(text);) skip(text.find('\n'));
  if (text.starts_with('[')) skip(1);
  if (!text.starts_with('{')) return false;
  skip(1);
  return text.starts_with('"');
}

}  // namespace burnish
