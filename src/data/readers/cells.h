#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace burnish {

/// How a table is written.
struct TableSyntax {
  /// A line break, in a table of one column.
  char separator = ',';
  /// Whether a space follows each separator.
  bool is_padded = false;
};

/// One record of a table, as RFC 4180 has it.
struct Record {
  /// With their quotes.
  std::vector<std::string_view> cells;
  /// All of it, without its line break.
  std::string_view text;
  /// Whether a cell opens a quote that does not close at its end. That cell is taken as if it had no quotes.
  bool has_loose_quote = false;

  [[nodiscard]] bool is_blank() const;
};

/// Takes one record, and its line break, off the start of `rest`.
Record take_record(std::string_view& rest, TableSyntax syntax);

/// A cell without its quotes, and with line feeds for line breaks.
std::string cell_text(std::string_view cell);

}  // namespace burnish
