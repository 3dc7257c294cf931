#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "data/readers/row_reader.h"

namespace burnish {

/// What a row's number counts. A cell may hold line breaks, which a spreadsheet does not count.
enum class Numbering { lines, records };

/// Reads CSV and TSV. The header is the first line that has one of the `columns`, in any case, and that tells the
/// separator too. An empty cell is null, and all others are text, or messages written as JSON.
std::unique_ptr<RowReader> table_rows(std::string_view text, std::string file, std::span<const std::string> columns,
                                      Numbering numbering);

/// Whether the first line has several cells, with one of the `columns` among them, and none as long as a sentence.
bool starts_like_table(std::string_view text, std::span<const std::string> columns);

}  // namespace burnish
