#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "data/dataset.h"
#include "data/forms/columns.h"
#include "data/sources/sources.h"

namespace burnish {

/// What to do about a row that cannot be used.
enum class BadRows {
  fail,
  /// The same, in a command that has --skip_bad_rows to suggest.
  fail_and_offer_skip,
  skip,
};

/// The files of one split of one data set, and how they are read.
struct SplitInput {
  /// For messages.
  std::string name;
  std::vector<Path> files;
  Columns columns;
  BadRows bad_rows = BadRows::fail;
  /// Where what is too large for memory goes.
  Path scratch;
  /// When positive, only evenly spaced rows of about this many bytes are read, with the longest.
  int64_t sample_bytes = 0;
  /// Rows after this many are not read.
  std::optional<int64_t> most_rows;
  /// See Source.
  std::optional<double> samples;
  /// See Selection. With none, all rows are read.
  std::vector<SplitPart> parts;
  FileOptions options;
  /// The bytes of its one file, which is then only a name.
  std::optional<Bytes> content;

  [[nodiscard]] bool is_sliced() const {
    return std::ranges::any_of(parts, [](const SplitPart& part) { return !part.slice.is_whole(); });
  }
};

/// Takes rows from their files to their tokens, a few at a time.
class RowStream {
 public:
  /// Its lines count on from those of the `earlier` files.
  explicit RowStream(SplitInput input, Origins earlier = {});

  /// Calls `make(row, line)` for every row, on all cores, and `take` with each result in file order. An InputError from
  /// `make` marks a bad row, and gets the file and line in front. The first is thrown, unless some rows are good and
  /// bad ones are to be skipped.
  template <class Make, class Take>
  void convert(const Make& make, const Take& take) {
    std::vector<decltype(make(Json(), 0))> made(most_at_once);
    visit([&](size_t slot, const Json& row, int64_t line) { made[slot] = make(row, line); },
          [&](size_t slot) { take(std::exchange(made[slot], {})); });
  }

  void add(const Row& row) { out_.add(row); }
  /// The rows that were added, with notes on those that were skipped.
  [[nodiscard]] Dataset finish();

 private:
  static constexpr size_t most_at_once = 1024;
  using Make = std::function<void(size_t slot, const Json& row, int64_t line)>;
  using Take = std::function<void(size_t slot)>;
  /// How many rows are yet to be passed over, and how many to be read after those.
  struct Window {
    int64_t skipped = 0;
    int64_t left = INT64_MAX;
  };

  void visit(const Make& make, const Take& take);
  void visit_slices(const Make& make, const Take& take);
  /// Visits whole files, or a few of them for a sample. Returns by how much all the files are larger than those.
  double visit_files(const Make& make, const Take& take);
  [[nodiscard]] RowFile open(const Path& path) const;
  [[nodiscard]] int64_t count_rows(std::span<const Path> files) const;
  /// Visits the rows of a file that are in the window, and moves that on to the next file.
  void visit_file(const Path& path, Window& window, int64_t sample_bytes, const Make& make, const Take& take);
  void visit_rows(const RowFile& file, std::span<const RowSpan> rows, const Make& make, const Take& take);
  void note_skipped();
  void note_missing_columns();

  SplitInput input_;
  Dataset data_;
  RowWriter out_;
  /// The columns that the set is said to have, and a bit for each that some row had.
  std::vector<std::string> expected_;
  std::atomic<uint32_t> seen_ = 0;
  int64_t found_ = 0;
  int64_t visited_ = 0;
  int64_t skipped_ = 0;
  std::vector<InputError> first_skipped_;
};

}  // namespace burnish
