#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "data/row_spans.h"
#include "io/json.h"

namespace burnish {

/// What to do about a row that cannot be used.
enum class BadRows {
  fail,
  /// The same, in a command that has --skip_bad_rows to suggest.
  fail_and_offer_skip,
  skip,
};

/// What the rows of a file were made into, in file order.
template <class T>
struct Converted {
  std::vector<T> rows;
  /// Sentences for the user that count and list the skipped rows.
  std::vector<std::string> notes;
};

/// A JSON Lines or JSON file. Its content, not its extension, says which. Rows are parsed only while they are used.
class RowFile {
 public:
  /// Throws InputError when the file has no rows or is in another format.
  explicit RowFile(Path path);
  RowFile(const RowFile&) = delete;
  RowFile& operator=(const RowFile&) = delete;

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] int64_t size() const { return std::ssize(rows_); }

  /// Keeps evenly spaced rows of about this many bytes in all, and the longest.
  void thin_to(int64_t bytes);

  /// Calls `make(row, line)` for every row, which is an object, on all cores. An InputError from `make` marks a bad
  /// row, and gets the file and line in front. The first is thrown, unless some rows are good and `policy` is to skip.
  template <class T, class Make>
  [[nodiscard]] Converted<T> convert(BadRows policy, const Make& make) const {
    std::vector<std::optional<T>> made(rows_.size());
    Converted<T> result{.notes =
                            visit(policy, [&](int64_t i, const Json& row) { made[i] = make(row, rows_[i].line); })};
    for (std::optional<T>& row : made) {
      if (row) result.rows.push_back(std::move(*row));
    }
    return result;
  }

 private:
  using Visitor = std::function<void(int64_t, const Json&)>;

  [[nodiscard]] std::vector<std::string> visit(BadRows policy, const Visitor& visitor) const;
  void visit_row(int64_t index, BadRows policy, const Visitor& visitor) const;
  [[nodiscard]] bool is_usable(int64_t index, const Visitor& visitor) const;

  Path path_;
  std::string text_;
  std::vector<RowSpan> rows_;
};

}  // namespace burnish
