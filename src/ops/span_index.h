#pragma once

#include <span>

#include "ops/spans.h"
#include "ops/tensor.h"

namespace burnish {

/// Spans as a GPU's attention takes them. It is made once for a micro-batch, so that no layer waits for the host.
struct SpanIndex {
  SpanIndex(std::span<const AttentionSpan> spans, at::Device device);

  /// When every span has one query, as in decoding: the KeyPages of each, filled up with empty ones. Nothing else is
  /// set then.
  Tensor pages_SP3;

  /// Otherwise each span has a stretch of the queries, and a stretch of gathered keys. These say where each starts, and
  /// where the last ends, in int32.
  Tensor query_starts;
  Tensor key_starts;
  /// The rows of the keys to gather. Undefined when those are just the first rows, in order.
  Tensor key_rows;
  int64_t keys = 0;
  int64_t most_queries = 0;
  int64_t most_keys = 0;
  /// Whether the queries are the rows in order, and whether each span's are the last positions of its keys.
  bool in_order = true;
  bool end_with_keys = true;
};

}  // namespace burnish
