#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/formats/json.h"

namespace burnish {

/// The text of one row, and where in its file it starts.
struct RowSpan {
  std::string_view text;
  int64_t line = 1;
  /// The bytes before it on that line.
  int64_t indent = 0;
  /// From 0. Set only where rows share a line, and are therefore named by this.
  std::optional<int64_t> index;

  /// What `Origins` counts.
  [[nodiscard]] int64_t number() const { return index ? *index + 1 : line; }
};

/// One format of text. It finds rows quickly and in turn, so that they can then be parsed on all cores.
class RowReader {
 public:
  virtual ~RowReader() = default;

  /// A broken row gets a span of its own, so that the rows after it keep theirs.
  virtual std::optional<RowSpan> next() = 0;
  /// Throws InputError, with file and line, for a broken row.
  [[nodiscard]] virtual Json parse(const RowSpan& row) const = 0;

  /// Sentences for the user, on what it had to guess.
  std::vector<std::string> notes;
  /// Whether its rows have an `index`.
  bool is_indexed = false;
};

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// Whether a line that starts so is a comment, or a fence of Markdown.
inline bool is_remark(std::string_view line) {
  return line.starts_with('#') || line.starts_with("//") || line.starts_with("```");
}

}  // namespace burnish
