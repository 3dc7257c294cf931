#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/readers/origins.h"

namespace burnish {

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
