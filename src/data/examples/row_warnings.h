#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/examples/formatter.h"
#include "data/readers/origins.h"

namespace burnish {

/// Counts rows of any method that are valid, but may not train what the user thinks. Rows come in file order.
class RowWarnings {
 public:
  explicit RowWarnings(const Formatter& formatter) : stop_tokens_(formatter.stop_tokens()) {}

  /// `unusual_role` may be empty.
  void check_role(int64_t line, const std::string& unusual_role);
  void count_unread(int64_t line, const std::vector<std::string>& columns);
  /// Looks for a stop token among the targets of each example.
  void check_ending(std::span<const Example> row);

  void add_notes(Dataset& dataset) const;

 private:
  std::vector<TokenId> stop_tokens_;
  RowTally unusual_;
  std::string first_unusual_role_;
  RowTally with_unread_;
  std::set<std::string> unread_;
  RowTally endless_;
};

}  // namespace burnish
