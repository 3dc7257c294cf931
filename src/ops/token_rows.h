#pragma once

#include <cstdint>
#include <vector>

#include "ops/weight.h"

namespace burnish {

/// PEFT's trainable tokens: rows that stand in for those of some tokens in a frozen embedding or head.
struct TokenRows {
  /// Tokens in a row, which have rows in a row. Ops go run by run, and so need no list of ids on the device.
  struct Run {
    int64_t token = 0;
    int64_t row = 0;
    int64_t count = 0;
  };

  TokenRows() = default;
  /// `rows` has one for each of the tokens, in their order.
  TokenRows(Weight rows, const std::vector<int64_t>& tokens) : weight(std::move(rows)) {
    for (int64_t row = 0; row < std::ssize(tokens); ++row) {
      if (runs.empty() || runs.back().token + runs.back().count != tokens[row]) runs.push_back({tokens[row], row});
      ++runs.back().count;
    }
  }

  explicit operator bool() const { return !runs.empty(); }

  Weight weight;
  std::vector<Run> runs;
};

}  // namespace burnish
