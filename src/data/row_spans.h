#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "io/json.h"

namespace burnish {

/// The text of one row, and where in its file it starts.
struct RowSpan {
  std::string_view text;
  int64_t line = 1;
  /// The bytes before it on that line.
  int64_t indent = 0;

  /// A syntax error is an InputError with the line and column in `file`.
  [[nodiscard]] Json parse(std::string_view file) const;
};

/// Cuts JSON into rows without parsing them: values one after another, each on one line or many, or the items of an
/// array. Comment lines and Markdown fences between rows are passed over. A broken row gets a span of its own, so that
/// the rows after it keep theirs. Throws InputError, naming `file`, only for an array whose end is lost.
std::vector<RowSpan> find_rows(std::string_view text, std::string_view file);

}  // namespace burnish
