#include "ops/span_index.h"

#include <algorithm>

#include "ops/transfers.h"

namespace burnish {
namespace {

bool are_lone_queries(std::span<const AttentionSpan> spans) {
  int64_t row = 0;
  const auto is_next = [&](const AttentionSpan& span) { return span.queries.length == 1 && span.queries.row == row++; };
  return !spans.empty() && std::ranges::all_of(spans, is_next);
}

Tensor pages_of(std::span<const AttentionSpan> spans) {
  std::vector<std::vector<KeyPage>> pages(spans.size());
  int64_t most = 1;
  for (size_t i = 0; i < spans.size(); ++i) {
    for (const auto& [row, length, position] : spans[i].keys) {
      for (int64_t done = 0; done < length; done += KeyPage::most_keys) {
        pages[i].push_back({static_cast<int32_t>(row + done),
                            static_cast<int32_t>(std::min<int64_t>(length - done, KeyPage::most_keys)),
                            static_cast<int32_t>(spans[i].queries.position - position - done)});
      }
    }
    most = std::max(most, std::ssize(pages[i]));
  }
  Tensor pages_SP3 = at::zeros({std::ssize(spans), most, 3}, at::kInt);
  for (size_t i = 0; i < spans.size(); ++i)
    std::ranges::copy(pages[i], static_cast<KeyPage*>(pages_SP3.data_ptr()) + i * most);
  return pages_SP3;
}

}  // namespace

SpanIndex::SpanIndex(std::span<const AttentionSpan> spans, at::Device device) {
  if (are_lone_queries(spans)) {
    pages_SP3 = upload(pages_of(spans), device);
    return;
  }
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
    end_with_keys = end_with_keys && queries.position + queries.length == runs.front().position + seen;
    most_queries = std::max(most_queries, queries.length);
    most_keys = std::max(most_keys, seen);
    query_cuts.push_back(query_cuts.back() + static_cast<int32_t>(queries.length));
    key_cuts.push_back(static_cast<int32_t>(rows.size()));
  }
  keys = std::ssize(rows);
  query_starts = upload(at::tensor(query_cuts, at::kInt), device);
  key_starts = upload(at::tensor(key_cuts, at::kInt), device);
  if (gathers) key_rows = upload(at::tensor(rows, at::kLong), device);
}

}  // namespace burnish
