#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace burnish {

/// Some consecutive rows of a split, as in "train[10%:-5%]". A negative bound counts from the end.
struct Slice {
  std::string split;
  std::optional<int64_t> from;
  std::optional<int64_t> to;
  bool in_percent = false;
  /// Whether every percent has the same number of rows, and the remainder is in none.
  bool has_even_percents = false;

  [[nodiscard]] bool is_whole() const { return !from && !to; }
  [[nodiscard]] bool needs_count() const { return in_percent || from.value_or(0) < 0 || to.value_or(0) < 0; }
  /// The first row and the one after the last, of a split with `count` rows. Unless `needs_count`, that may be too
  /// many.
  [[nodiscard]] std::pair<int64_t, int64_t> bounds(int64_t count) const;
};

/// Reads a split as `datasets` spells it: "train", "train[:50%]", "train[:100]+test". Throws InputError for other text.
std::vector<Slice> parse_slices(const std::string& text);

}  // namespace burnish
