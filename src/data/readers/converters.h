#pragma once

#include <string>
#include <string_view>

#include "io/files/bytes.h"

// Binary formats are turned into text by programs that lie beside this one. That way only jobs that need a large
// library load it, and a file that crashes the library gives an InputError.

namespace burnish {

bool is_arrow_or_parquet(std::string_view bytes);
bool is_workbook(std::string_view bytes);

struct Converted {
  Bytes text;
  /// A sentence for the user, or nothing.
  std::string note;
};

/// A line of JSON for each row, from burnish-arrow. `bytes` are what was read from the path.
Converted arrow_as_json_lines(const Path& path, const Bytes& bytes, const Path& scratch);

/// A record of CSV for each row of a sheet, from burnish-xlsx. With no name, it is the first sheet that has cells.
Converted sheet_as_csv(const Path& path, const Bytes& bytes, const std::string& sheet, const Path& scratch);

}  // namespace burnish
