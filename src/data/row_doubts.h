#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/formatter.h"
#include "data/row_tally.h"

namespace burnish {

/// Counts rows of any method that are valid, but may not train what the user thinks. Rows come in file order.
class RowDoubts {
 public:
  explicit RowDoubts(const Formatter& formatter) : stop_tokens_(formatter.stop_tokens()) {}

  /// `unusual_role` is one that the chat template may leave out without a word.
  void check_role(int64_t line, const std::optional<std::string>& unusual_role);
  /// Looks for a stop token among the targets of each example.
  void check_ending(std::span<const Example> row);

  void add_notes(Dataset& dataset) const;

 private:
  std::vector<TokenId> stop_tokens_;
  RowTally unusual_;
  std::string first_unusual_role_;
  RowTally endless_;
};

}  // namespace burnish
