#include "data/row_file.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/parallel.h"
#include "core/strings.h"
#include "data/sources.h"
#include "io/encoding.h"

namespace burnish {
namespace {

constexpr int64_t max_listed_rows = 20;

std::string read_rows_text(const Path& path) {
  refuse_other_formats(path, "");
  std::string bytes = read_file(path);
  refuse_other_formats(path, bytes);
  std::string text = to_utf8(std::move(bytes), path.string());
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  // DOS's `copy` leaves an end-of-file mark.
  if (text.ends_with('\x1a')) text.pop_back();
  return text;
}

}  // namespace

RowFile::RowFile(Path path)
    : path_(std::move(path)), text_(read_rows_text(path_)), rows_(find_rows(text_, path_.native())) {
  if (rows_.empty()) {
    throw InputError(fmt::format("{}: has no rows.", path_.string()), "Write one JSON object on each line.");
  }
}

void RowFile::thin_to(int64_t bytes) {
  constexpr int64_t least_rows = 32;
  const int64_t stride = std::min(std::ssize(text_) / bytes, size() / least_rows);
  if (stride <= 1) return;
  const int64_t longest =
      std::ranges::max_element(rows_, {}, [](const RowSpan& row) { return row.text.size(); }) - rows_.begin();
  std::vector<RowSpan> kept;
  for (int64_t i = longest % stride; i < size(); i += stride) kept.push_back(rows_[i]);
  rows_ = std::move(kept);
}

void RowFile::visit_row(int64_t index, BadRows policy, const Visitor& visitor) const {
  const char* remedy =
      policy == BadRows::fail_and_offer_skip ? "Fix the row, or pass --skip_bad_rows to leave it out." : "Fix the row.";
  Json row;
  try {
    row = rows_[index].parse(path_.native());
  } catch (const InputError& error) {
    throw InputError(error.problem(), remedy);
  }
  try {
    if (!row.is_object()) throw InputError(fmt::format("the row is {}, but must be a JSON object.", describe(row)));
    visitor(index, row);
  } catch (const InputError& error) {
    throw InputError(error.problem(), error.remedy().empty() ? remedy : error.remedy())
        .at(fmt::format("{}:{}", path_.string(), rows_[index].line));
  }
}

bool RowFile::is_usable(int64_t index, const Visitor& visitor) const {
  try {
    const Json row = parse_json(rows_[index].text, "");
    if (row.is_object()) visitor(index, row);
    return row.is_object();
  } catch (const InputError&) {
    return false;
  }
}

std::vector<std::string> RowFile::visit(BadRows policy, const Visitor& visitor) const {
  const int64_t size = std::ssize(rows_);
  if (policy != BadRows::skip) {
    parallel_for_each(size, [&](int64_t index) { visit_row(index, policy, visitor); });
    return {};
  }
  std::vector<uint8_t> usable(size);
  parallel_for_each(size, [&](int64_t index) { usable[index] = is_usable(index, visitor) ? 1 : 0; });
  const int64_t skipped = std::ranges::count(usable, 0);
  if (skipped == 0) return {};

  std::vector notes = {
      fmt::format("Skipped {}{}.", counted(skipped, "bad row"),
                  skipped > max_listed_rows ? fmt::format("; the first {} follow", max_listed_rows) : "")};
  // An exact message can cost a pass over the line, so only the rows that are listed get one.
  for (int64_t index = 0; index < size && std::ssize(notes) <= max_listed_rows; ++index) {
    try {
      if (usable[index] == 0) visit_row(index, policy, visitor);
    } catch (const InputError& error) {
      if (skipped == size) throw InputError(error.problem() + " No row of the file can be used.", error.remedy());
      notes.push_back("Skipped " + error.problem());
    }
  }
  return notes;
}

}  // namespace burnish
