#include "data/readers/row_stream.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/parallel.h"
#include "core/strings.h"

namespace burnish {
namespace {

constexpr size_t most_bytes_at_once = 4 << 20;
constexpr size_t max_listed_rows = 20;
constexpr size_t most_sampled_files = 4;

double bytes_in(const std::vector<Path>& files) {
  double bytes = 1;
  for (const Path& file : files) bytes += is_regular_file(file) ? static_cast<double>(file_size(file)) : 0;
  return bytes;
}

/// Every so many of the rows that `next` gives, up to `widest_stride` apart, and the longest.
std::vector<RowSpan> sample_of(const std::function<std::optional<RowSpan>()>& next, int64_t widest_stride) {
  constexpr size_t least_rows = 32;
  const auto length = [](const RowSpan& row) { return row.text.size(); };
  std::vector<RowSpan> kept;
  RowSpan longest;
  for (int64_t index = 0, stride = 1; const std::optional<RowSpan> row = next(); ++index) {
    if (length(*row) > length(longest)) longest = *row;
    if (index % stride != 0) continue;
    if (kept.size() >= 2 * least_rows && kept.size() % 2 == 0 && 2 * stride <= widest_stride) {
      for (size_t i = 0; i < kept.size() / 2; ++i) kept[i] = kept[2 * i];
      kept.resize(kept.size() / 2);
      stride *= 2;
    }
    kept.push_back(*row);
  }
  if (!kept.empty()) *std::ranges::max_element(kept, {}, length) = longest;
  return kept;
}

}  // namespace

RowStream::RowStream(SplitInput input, Origins earlier)
    : input_(std::move(input)), data_{input_.name, std::move(earlier)}, out_(input_.scratch) {
  if (input_.columns.schema) expected_ = input_.columns.schema->columns();
  if (input_.most_rows) input_.sample_bytes = 0;
}

void RowStream::visit(const Make& make, const Take& take) {
  double unread_factor = 1;
  if (input_.is_sliced()) {
    visit_slices(make, take);
  } else {
    unread_factor = visit_files(make, take);
  }
  if (found_ == 0) {
    throw InputError(fmt::format("{}: has no rows{}.", input_.name, input_.is_sliced() ? " in that slice" : ""),
                     input_.is_sliced() ? "Widen the slice." : "Check that it is the right file.");
  }
  data_.thinning = static_cast<double>(found_) / static_cast<double>(visited_) * unread_factor;
  note_skipped();
  note_missing_columns();
}

void RowStream::visit_slices(const Make& make, const Take& take) {
  std::span<const Path> rest = input_.files;
  for (const auto& [slice, file_count] : input_.parts) {
    const std::span<const Path> files = rest.first(file_count);
    rest = rest.subspan(file_count);
    const auto [begin, end] = slice.bounds(slice.needs_count() ? count_rows(files) : INT64_MAX);
    Window window{begin, end - begin};
    for (const Path& path : files) {
      if (window.left > 0) visit_file(path, window, input_.sample_bytes, make, take);
    }
  }
}

double RowStream::visit_files(const Make& make, const Take& take) {
  const std::vector<Path>& all = input_.files;
  std::vector<Path> files(input_.sample_bytes > 0 ? std::min(all.size(), most_sampled_files) : all.size());
  for (size_t i = 0; i < files.size(); ++i) files[i] = all[i * all.size() / files.size()];
  Window window;
  for (const Path& path : files) visit_file(path, window, input_.sample_bytes / std::ssize(files), make, take);
  return files.size() == all.size() ? 1 : bytes_in(all) / bytes_in(files);
}

RowFile RowStream::open(const Path& path) const {
  return {path, input_.content ? *input_.content : read_bytes(path, input_.scratch), input_.columns.known_names(),
          input_.options, input_.scratch};
}

int64_t RowStream::count_rows(std::span<const Path> files) const {
  int64_t count = 0;
  for (const Path& path : files) {
    if (is_fifo(path)) {
      throw InputError(fmt::format("{}: is a pipe, whose rows cannot be counted before they are read.", path.string()),
                       "Save it as a file, or count the slice's bounds in rows from the start.");
    }
    for (RowFile file = open(path); file.next();) ++count;
  }
  return count;
}

void RowStream::visit_file(const Path& path, Window& window, int64_t sample_bytes, const Make& make, const Take& take) {
  if (found_ == input_.most_rows) return;
  RowFile file = open(path);
  data_.origins.files.push_back({path, data_.origins.all_lines, file.is_indexed()});
  for (const std::string& note : file.notes()) {
    data_.notes.push_back(input_.files.size() > 1 ? fmt::format("{}: {}", path.string(), note) : note);
  }
  std::vector<RowSpan> rows;
  size_t bytes = 0;
  const auto add_row = [&](const RowSpan& row) {
    rows.push_back(row);
    if (bytes += row.text.size(); rows.size() < most_at_once && bytes < most_bytes_at_once) return;
    visit_rows(file, std::exchange(rows, {}), make, take);
    bytes = 0;
  };
  while (window.skipped > 0 && file.next()) --window.skipped;
  const auto next = [&] {
    const std::optional<RowSpan> row = window.left > 0 && found_ != input_.most_rows ? file.next() : std::nullopt;
    if (row) {
      --window.left;
      ++found_;
    }
    return row;
  };
  if (sample_bytes > 0) {
    std::ranges::for_each(sample_of(next, file.text_bytes() / sample_bytes), add_row);
  } else {
    while (const std::optional<RowSpan> row = next()) add_row(*row);
  }
  visit_rows(file, rows, make, take);
}

void RowStream::visit_rows(const RowFile& file, std::span<const RowSpan> rows, const Make& make, const Take& take) {
  const int64_t lines_before = data_.origins.files.back().lines_before;
  std::vector<std::optional<InputError>> faults(rows.size());
  parallel_for_each(std::ssize(rows), [&](int64_t i) {
    const int64_t line = lines_before + rows[i].number();
    bool is_parsed = false;
    try {
      Json row = file.parse(rows[i]);
      is_parsed = true;
      for (size_t column = 0; column < expected_.size(); ++column) {
        if (row.contains(expected_[column])) seen_ |= 1U << column;
      }
      make(i, input_.columns.apply(std::move(row)), line);
    } catch (const InputError& error) {
      const char* fix = input_.bad_rows == BadRows::fail_and_offer_skip
                            ? "Fix the row, or pass --skip_bad_rows to leave it out."
                            : "Fix the row.";
      const InputError fault(error.problem(), error.remedy().empty() ? fix : error.remedy());
      faults[i] = is_parsed ? fault.at(data_.origins.place(line)) : fault;
      const bool is_skipped = input_.bad_rows == BadRows::skip || dynamic_cast<const UnusableRow*>(&error) != nullptr;
      if (is_skipped) return;
      // What the reader had to guess, such as the sheet, may be the cause.
      std::string remedy = faults[i]->remedy();
      for (const std::string& note : file.notes()) remedy += "\n" + note;
      throw InputError(faults[i]->problem(), remedy);
    }
  });
  for (size_t i = 0; i < rows.size(); ++i, ++visited_) {
    data_.origins.all_lines = std::max(data_.origins.all_lines, lines_before + rows[i].number());
    if (!faults[i]) {
      take(i);
    } else if (++skipped_; first_skipped_.size() < max_listed_rows) {
      first_skipped_.push_back(*faults[i]);
    }
  }
}

void RowStream::note_skipped() {
  if (skipped_ == 0) return;
  const InputError& first = first_skipped_.front();
  if (skipped_ == visited_) throw InputError(first.problem() + " No row of the file can be used.", first.remedy());
  data_.notes.push_back(
      fmt::format("Skipped {}{}.", counted(skipped_, "bad row"),
                  skipped_ > std::ssize(first_skipped_) ? fmt::format("; the first {} follow", max_listed_rows) : ""));
  for (const InputError& fault : first_skipped_) data_.notes.push_back("Skipped " + fault.problem());
}

void RowStream::note_missing_columns() {
  for (size_t column = 0; column < expected_.size(); ++column) {
    if ((seen_ & 1U << column) != 0) continue;
    data_.notes.push_back(
        fmt::format("No row that was read has {}, which the set's columns name.", in_quotes(expected_[column])));
  }
}

Dataset RowStream::finish() {
  data_.rows = std::move(out_).finish();
  return std::move(data_);
}

}  // namespace burnish
