#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace burnish {

/// The files that rows came from. An example's `line` counts on from one file into the next.
struct Origins {
  struct File {
    std::string name;
    int64_t lines_before = 0;
    /// Its rows share a line, so each counts as a line of its own.
    bool is_indexed = false;
  };

  /// "train.jsonl:38", or "train.json[37]" where rows share a line.
  [[nodiscard]] std::string place(int64_t line) const;
  /// "line 38" of a lone file, and else its place.
  [[nodiscard]] std::string describe(int64_t line) const { return describe({&line, 1}); }
  /// "lines 3, 4" of a lone file, and else their places.
  [[nodiscard]] std::string describe(std::span<const int64_t> lines) const;

  std::vector<File> files;
  int64_t all_lines = 0;
};

/// Counts the rows to which something happened, and keeps the lines of the first few for a note.
class RowTally {
 public:
  /// Rows are added in file order.
  void add(int64_t line);

  [[nodiscard]] int64_t count() const { return count_; }
  explicit operator bool() const { return count_ > 0; }
  /// "1 row (line 7)", "12 rows (lines 3, 4, 9, ...)".
  [[nodiscard]] std::string describe(const Origins& origins) const;

 private:
  int64_t count_ = 0;
  std::vector<int64_t> first_lines_;
};

}  // namespace burnish
