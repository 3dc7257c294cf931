#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "data/row_reader.h"
#include "io/bytes.h"

namespace burnish {

constexpr int64_t max_row_bytes = 64 << 20;

/// The rows of one file, in any format, compression and encoding. Its content says which, where that is clear, and else
/// its extension.
class RowFile {
 public:
  /// `columns` are the names that a table's header may have. Throws InputError for a format that is not read.
  RowFile(const Path& path, std::span<const std::string> columns, const Path& scratch);

  [[nodiscard]] int64_t text_bytes() const { return std::ssize(text_); }
  [[nodiscard]] const std::vector<std::string>& notes() const { return reader_->notes; }

  std::optional<RowSpan> next();
  /// Throws InputError, with file and line, unless the row is an object. Any thread may call it.
  [[nodiscard]] Json parse(const RowSpan& row) const;

 private:
  std::string name_;
  Bytes bytes_;
  std::string_view text_;
  std::unique_ptr<RowReader> reader_;
};

}  // namespace burnish
