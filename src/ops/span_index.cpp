#include "ops/span_index.h"

#include <algorithm>

namespace burnish {

SpanIndex::SpanIndex(std::span<const AttentionSpan> spans, at::Device device) {
  std::vector<int32_t> query_cuts = {0};
  std::vector<int32_t> key_cuts = {0};
  std::vector<int64_t> rows;
  bool gathers = false;
  for (const auto& [queries, runs] : spans) {
    if (queries.length == 0) continue;
    in_order = in_order && queries.row == query_cuts.back();
    for (const Run& run : runs) {
      gathers = gathers || run.row != std::ssize(rows);
      for (int64_t i = 0; i < run.length; ++i) rows.push_back(run.row + i);
    }
    const int64_t seen = std::ssize(rows) - key_cuts.back();
    end_with_keys = end_with_keys && queries.position + queries.length == seen;
    most_queries = std::max(most_queries, queries.length);
    most_keys = std::max(most_keys, seen);
    query_cuts.push_back(query_cuts.back() + static_cast<int32_t>(queries.length));
    key_cuts.push_back(static_cast<int32_t>(rows.size()));
  }
  keys = std::ssize(rows);
  query_starts = at::tensor(query_cuts, at::kInt).to(device);
  key_starts = at::tensor(key_cuts, at::kInt).to(device);
  if (gathers) key_rows = at::tensor(rows, at::kLong).to(device);
}

}  // namespace burnish
