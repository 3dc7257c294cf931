#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

namespace burnish {

/// Consecutive rows of a flat tensor that hold consecutive positions of one sequence.
struct Run {
  int64_t row = 0;
  int64_t length = 0;
  /// The position of the first row in its sequence.
  int64_t position = 0;
};

/// Queries, and the keys that they may see: their own, a shared prefix's, or a cache's.
struct AttentionSpan {
  Run queries;
  /// In order of position. Spans that share any key also share their first run.
  std::vector<Run> keys;
};

/// Of a span that has only some of a segment's queries, and may share keys with others in any way.
struct SpanOrigin {
  /// It also has the keys that so many earlier queries of the segment see.
  static constexpr int64_t margin = 63;

  Run segment;
  /// The same for all spans that share a key.
  int64_t tree = 0;
};

/// Some consecutive keys of a span that has one query.
struct KeyPage {
  static constexpr int32_t most_keys = 64;

  int32_t row = 0;
  int32_t length = 0;
  /// The query's position less that of the first key.
  int32_t lead = 0;
};

/// Which of a span's keys each query sees, by position.
struct Visibility {
  bool causal = true;
  /// A causal query sees this many positions, its own included.
  int64_t window = std::numeric_limits<int32_t>::max();

  [[nodiscard]] int64_t first(int64_t query) const { return causal ? query - window + 1 : 0; }
  [[nodiscard]] int64_t last(int64_t query) const { return causal ? query : std::numeric_limits<int32_t>::max(); }
};

/// A segment of a batch, and the earlier one that it continues.
struct SegmentNode {
  Run run;
  std::optional<size_t> parent;
};

/// What a layer keeps in a sampler's cache: keys and values, perhaps only a window of them, or a recurrent state.
/// Layers of one kind need the same rows for as long, so the cache has a pool of pages for each kind.
struct KvKind {
  int64_t window = Visibility().window;
  bool of_side_input = false;
  /// A page is then one row, which holds the state after a sequence's last token.
  bool is_recurrent = false;

  auto operator<=>(const KvKind&) const = default;
};

}  // namespace burnish
