#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "data/readers/row_reader.h"
#include "io/files/bytes.h"

namespace burnish {

constexpr int64_t max_row_bytes = 64 << 20;

/// What a file cannot say of itself.
struct FileOptions {
  /// That of a text without a byte-order mark. Empty for UTF-8.
  std::string encoding;
  /// The key of a JSON object, or the sheet of a workbook, that holds the rows.
  std::string field;
};

/// The rows of one file, in any format and compression. Its content says which, where that is clear, and else
/// its extension.
class RowFile {
 public:
  /// `columns` are the names that a table's header may have. Throws InputError for a format that is not read.
  RowFile(const Path& path, std::span<const std::string> columns, const FileOptions& options, const Path& scratch)
      : RowFile(path, read_bytes(path, scratch), columns, options, scratch) {}
  RowFile(const Path& path, const Bytes& content, std::span<const std::string> columns, const FileOptions& options,
          const Path& scratch);

  [[nodiscard]] int64_t text_bytes() const { return std::ssize(text_); }
  [[nodiscard]] const std::vector<std::string>& notes() const { return reader_->notes; }
  /// Whether its rows are named by their index, and not by their line.
  [[nodiscard]] bool is_indexed() const { return reader_->is_indexed; }

  std::optional<RowSpan> next();
  /// Throws InputError, with file and line, unless the row is an object. Any thread may call it.
  [[nodiscard]] Json parse(const RowSpan& row) const;

 private:
  void take_text(Bytes bytes);

  std::string name_;
  Bytes bytes_;
  std::string_view text_;
  std::unique_ptr<RowReader> reader_;
};

}  // namespace burnish
