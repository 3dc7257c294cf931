#include "data/row_file.h"

#include <algorithm>
#include <map>
#include <mutex>

#include <fmt/format.h>

#include "core/error.h"
#include "core/parallel.h"
#include "core/strings.h"
#include "data/sources.h"
#include "io/encoding.h"

namespace burnish {
namespace {

constexpr size_t max_listed_rows = 20;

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

std::vector<std::string> RowFile::visit(BadRows policy, const Visitor& visitor) const {
  std::mutex mutex;
  std::map<int64_t, InputError> earliest;
  int64_t skipped = 0;
  parallel_for_each(std::ssize(rows_), [&](int64_t index) {
    try {
      visit_row(index, policy, visitor);
    } catch (const InputError& error) {
      if (policy != BadRows::skip) throw;
      const std::scoped_lock lock(mutex);
      ++skipped;
      earliest.emplace(index, error);
      if (earliest.size() > max_listed_rows) earliest.erase(std::prev(earliest.end()));
    }
  });
  if (skipped == 0) return {};
  if (const InputError& first = earliest.begin()->second; skipped == std::ssize(rows_)) {
    throw InputError(first.problem() + " No row of the file can be used.", first.remedy());
  }

  std::vector notes = {
      fmt::format("Skipped {}{}.", counted(skipped, "bad row"),
                  skipped > std::ssize(earliest) ? fmt::format("; the first {} follow", earliest.size()) : "")};
  for (const auto& [index, error] : earliest) notes.push_back("Skipped " + error.problem());
  return notes;
}

}  // namespace burnish
