#include "data/readers/row_file.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/error.h"
#include "core/memory.h"
#include "core/strings.h"
#include "data/readers/converters.h"
#include "data/readers/json_rows.h"
#include "data/readers/table_rows.h"
#include "data/sources/file_names.h"
#include "io/files/compression.h"
#include "io/files/encoding.h"

namespace burnish {
namespace {

struct OtherFormat {
  std::string_view name;
  /// How such a file starts.
  std::string_view magic;
  std::string_view remedy;
};

constexpr auto other_formats = std::to_array<OtherFormat>({
    {"a zip archive, or a spreadsheet that is no whole .xlsx", "PK\x03\x04",
     "Unpack the archive with unzip, or save the sheet as .xlsx or CSV UTF-8."},
    {"an .xls spreadsheet, or one with a password", "\xd0\xcf\x11\xe0",
     "Save the sheet as .xlsx without a password, or as CSV UTF-8."},
    {"compressed with bzip2", "BZh91AY", "Unpack it with bunzip2."},
    {"compressed with xz", "\xfd\x37\x7a\x58\x5a", "Unpack it with unxz."},
    {"compressed with LZ4", "\x04\x22\x4d\x18", "Unpack it with unlz4."},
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

constexpr const char* name_the_encoding =
    "Name its encoding with --dataset_encoding, such as cp1252, gb18030, shift_jis or utf-16le, or save it as UTF-8.";

Bytes decoded_text(const Path& path, const Bytes& bytes, const std::string& encoding, const Path& scratch) {
  refuse_other_formats(path, bytes.view());
  const Bytes text = decoded(bytes, encoding, path.native(), scratch);
  if (starts_with_zero_byte(text.view())) {
    throw InputError(fmt::format("{}:1: has zero bytes, as UTF-16 without a byte-order mark has.", path.string()),
                     name_the_encoding);
  }
  return with_line_feeds(text, scratch);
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

void refuse_field(const Path& path, const std::string& field) {
  if (field.empty()) return;
  throw InputError(
      fmt::format("{}: is neither JSON nor a workbook, and so has no field {}.", path.string(), in_quotes(field)),
      "Leave out dataset_field.");
}

std::unique_ptr<RowReader> reader_for(std::string_view text, const Path& path, const std::string& field,
                                      std::span<const std::string> columns) {
  const std::string extension = format_extension(path);
  if (starts_like_json(text)) return json_rows(text, path, field, columns);
  const bool is_table = extension == ".csv" || extension == ".tsv" || starts_like_table(text, columns);
  if (!is_table && extension != ".txt") return json_rows(text, path, field, columns);
  refuse_field(path, field);
  return is_table ? table_rows(text, path, columns, Numbering::lines) : std::make_unique<LineReader>(text);
}

}  // namespace

RowFile::RowFile(const Path& path, const Bytes& content, std::span<const std::string> columns,
                 const FileOptions& options, const Path& scratch)
    : name_(path) {
  const Bytes bytes = unpacked(content, path.native(), scratch);
  if (is_workbook(bytes.view())) {
    const auto [text, note] = sheet_as_csv(path, bytes, options.field, scratch);
    take_text(text);
    reader_ = table_rows(text_, path, columns, Numbering::records);
    if (!note.empty()) reader_->notes.push_back(note);
  } else if (is_arrow_or_parquet(bytes.view())) {
    refuse_field(path, options.field);
    take_text(arrow_as_json_lines(path, bytes, scratch).text);
    reader_ = json_rows(text_, path, "", columns);
  } else {
    take_text(decoded_text(path, bytes, options.encoding, scratch));
    reader_ = reader_for(text_, path, options.field, columns);
  }
}

void RowFile::take_text(Bytes bytes) {
  bytes_ = std::move(bytes);
  text_ = bytes_.view();
  while (text_.starts_with(byte_order_mark)) text_.remove_prefix(byte_order_mark.size());
  // DOS's `copy` leaves an end-of-file mark.
  if (text_.ends_with('\x1a')) text_.remove_suffix(1);
}

std::optional<RowSpan> RowFile::next() {
  const std::optional<RowSpan> row = reader_->next();
  if (row) bytes_.touched(row->text);
  return row;
}

Json RowFile::parse(const RowSpan& row) const {
  const auto place = [&](size_t offset) {
    if (row.index) return fmt::format("{}[{}]", name_, *row.index);
    return fmt::format("{}:{}", name_, row.line + std::ranges::count(row.text.substr(0, offset), '\n'));
  };
  const auto reject = [&](const std::string& problem) {
    return InputError(fmt::format("{}: the row {}.", place(0), problem));
  };
  if (std::ssize(row.text) > max_row_bytes) {
    throw reject(fmt::format("has {}, and the limit is {}", byte_size(std::ssize(row.text)), byte_size(max_row_bytes)));
  }
  if (const size_t at = find_invalid_utf8(row.text); at != std::string_view::npos) {
    throw InputError(fmt::format("{}: byte 0x{:02x} is not UTF-8, so the file is in a legacy encoding or damaged.",
                                 place(at), static_cast<uint8_t>(row.text[at])),
                     name_the_encoding);
  }
  Json json = reader_->parse(row);
  bytes_.touched(row.text);
  if (!json.is_object()) throw reject(fmt::format("is {}, but must be a JSON object", describe(json)));
  return json;
}

}  // namespace burnish
