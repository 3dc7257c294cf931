#include "data/row_file.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/error.h"
#include "core/memory.h"
#include "core/strings.h"
#include "data/arrow_rows.h"
#include "data/file_names.h"
#include "data/json_rows.h"
#include "data/table_rows.h"
#include "io/compression.h"
#include "io/encoding.h"

namespace burnish {
namespace {

struct OtherFormat {
  std::string_view name;
  /// How such a file starts.
  std::string_view magic;
  std::string_view remedy;
};

constexpr auto other_formats = std::to_array<OtherFormat>({
    {"a spreadsheet or a zip archive", "PK\x03\x04", "Save the sheet as CSV UTF-8, or unpack the archive with unzip."},
    {"a spreadsheet", "\xd0\xcf\x11\xe0", "Save the sheet as CSV UTF-8."},
    {"compressed with bzip2", "BZh91AY", "Unpack it with bunzip2."},
    {"compressed with xz", "\xfd\x37\x7a\x58\x5a", "Unpack it with unxz."},
    {"a Git LFS pointer", "version https://git-lfs", "Fetch its content with: git lfs pull"},
    {"a web page", "<!DOCTYPE html", "Download the raw file, and not the page that shows it."},
    {"a web page", "<!doctype html", "Download the raw file, and not the page that shows it."},
});

void refuse_other_formats(const Path& path, std::string_view bytes) {
  for (const auto& [name, magic, remedy] : other_formats) {
    if (!bytes.starts_with(magic)) continue;
    throw InputError(fmt::format("{}: is {}, which Burnish does not read.", path.string(), name), std::string(remedy));
  }
}

/// Old Macs, and Excel there, end lines with a carriage return alone.
Bytes with_line_feeds(const Bytes& bytes, const Path& scratch) {
  const std::string_view start = bytes.view().substr(0, 1 << 20);
  if (start.find('\n') != std::string_view::npos || start.find('\r') == std::string_view::npos) return bytes;
  Spool out(scratch);
  for_each_piece(bytes, [&](std::string_view piece) {
    std::string text(piece);
    std::ranges::replace(text, '\r', '\n');
    out.append(text);
  });
  return std::move(out).finish();
}

Bytes text_of(const Path& path, const Path& scratch) {
  const Bytes bytes = unpacked(read_bytes(path, scratch), path.native(), scratch);
  if (is_arrow_or_parquet(bytes.view())) return arrow_as_json_lines(path, bytes, scratch);
  refuse_other_formats(path, bytes.view());
  return with_line_feeds(narrowed(bytes, path.native(), scratch), scratch);
}

/// Each line of plain text that is not blank is a row.
class LineReader final : public RowReader {
 public:
  explicit LineReader(std::string_view text) : rest_(text) {}

  std::optional<RowSpan> next() override {
    while (!rest_.empty()) {
      std::string_view text = rest_.substr(0, rest_.find('\n'));
      rest_.remove_prefix(std::min(text.size() + 1, rest_.size()));
      ++line_;
      if (text.ends_with('\r')) text.remove_suffix(1);
      if (text.find_first_not_of(" \t") != std::string_view::npos) return RowSpan{text, line_};
    }
    return std::nullopt;
  }

  [[nodiscard]] Json parse(const RowSpan& row) const override { return {{"text", row.text}}; }

 private:
  std::string_view rest_;
  int64_t line_ = 0;
};

std::unique_ptr<RowReader> reader_for(std::string_view text, const Path& path, std::span<const std::string> columns) {
  const std::string extension = format_extension(path);
  if (starts_like_json(text)) return json_rows(text, path);
  if (extension == ".csv" || extension == ".tsv" || starts_like_table(text, columns))
    return table_rows(text, path, columns);
  if (extension == ".txt") return std::make_unique<LineReader>(text);
  return json_rows(text, path);
}

}  // namespace

RowFile::RowFile(const Path& path, std::span<const std::string> columns, const Path& scratch)
    : name_(path), bytes_(text_of(path, scratch)), text_(bytes_.view()) {
  while (text_.starts_with(byte_order_mark)) text_.remove_prefix(byte_order_mark.size());
  // DOS's `copy` leaves an end-of-file mark.
  if (text_.ends_with('\x1a')) text_.remove_suffix(1);
  reader_ = reader_for(text_, path, columns);
}

std::optional<RowSpan> RowFile::next() {
  const std::optional<RowSpan> row = reader_->next();
  if (row) bytes_.touched(row->text);
  return row;
}

Json RowFile::parse(const RowSpan& row) const {
  const auto reject = [&](const std::string& problem) {
    return InputError(fmt::format("{}:{}: the row {}.", name_, row.line, problem));
  };
  if (std::ssize(row.text) > max_row_bytes) {
    throw reject(fmt::format("has {}, and the limit is {}", byte_size(std::ssize(row.text)), byte_size(max_row_bytes)));
  }
  check_utf8(row.text, name_, row.line);
  Json json = reader_->parse(row);
  if (!json.is_object()) throw reject(fmt::format("is {}, but must be a JSON object", describe(json)));
  return json;
}

}  // namespace burnish
