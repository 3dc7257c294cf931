#include "ops/parallel/gathered_keys.h"

#include <algorithm>

#include "ops/kernels/trace.h"

namespace burnish {
namespace {

/// A rank's part of each span. Its queries are in local rows.
struct CutSpans {
  CutSpans(const ContextShard& shard, int rank, const std::vector<AttentionSpan>& whole, Visibility visibility) {
    for (const ContextShard::Piece& piece : shard.pieces_of(rank)) {
      const auto& [segment, runs] = whole[piece.segment];
      const int64_t first = visibility.first(std::max(piece.run.position - SpanOrigin::margin, segment.position));
      const int64_t last = visibility.last(piece.run.position + piece.run.length - 1);
      AttentionSpan& span = spans.emplace_back(AttentionSpan{piece.run});
      for (const Run& run : runs) {
        const Run seen = clipped(run, run.row + first - run.position, run.row + last + 1 - run.position);
        if (seen.length > 0) span.keys.push_back(seen);
      }
      origins.push_back({segment, runs.front().row});
    }
  }

  /// The rows of their keys, ascending and each once. The position of a run is its place among them.
  [[nodiscard]] std::vector<Run> key_rows() const {
    std::vector<Run> all;
    for (const AttentionSpan& span : spans) all.insert(all.end(), span.keys.begin(), span.keys.end());
    std::ranges::sort(all, {}, &Run::row);
    std::vector<Run> merged = {{all[0].row}};
    for (const Run& run : all) {
      if (const Run last = merged.back(); run.row > last.row + last.length)
        merged.push_back({run.row, 0, last.position + last.length});
      merged.back().length = std::max(merged.back().length, run.row + run.length - merged.back().row);
    }
    return merged;
  }

  std::vector<AttentionSpan> spans;
  std::vector<SpanOrigin> origins;
};

std::shared_ptr<const GatheredKeys> gather_keys(const ContextShard& shard, KvKind kind, Visibility visibility) {
  const std::vector<AttentionSpan>& whole = kind.of_side_input ? shard.side_spans : shard.spans;
  const TokenBlocks& blocks = kind.of_side_input ? *shard.side_blocks : shard.blocks;
  // About what the ring's buffers would take.
  const int64_t most = blocks.rows_of(0) + std::max(blocks.rows_of(0) / 2, 4 * shard.least_block);
  std::vector<std::vector<TokenBlocks::Place>> wanted(blocks.ranks());
  for (int rank = 0; rank < blocks.ranks(); ++rank) {
    for (const auto& [row, length, place] : CutSpans(shard, rank, whole, visibility).key_rows()) {
      if (place + length > most) return nullptr;
      for (int64_t i = 0; i < length; ++i) wanted[rank].push_back(blocks.find(row + i));
    }
  }
  CutSpans own(shard, shard.rank, whole, visibility);
  const std::vector<Run> rows = own.key_rows();
  for (AttentionSpan& span : own.spans) {
    for (Run& run : span.keys) {
      const Run& around = *std::prev(std::ranges::upper_bound(rows, run.row, {}, &Run::row));
      run.row += around.position - around.row;
    }
  }
  return std::make_shared<const GatheredKeys>(
      GatheredKeys{{wanted, shard.rank, shard.device}, {std::move(own.spans), shard.device}, std::move(own.origins)});
}

}  // namespace

const GatheredKeys* GatheredKeys::of(const ContextShard& shard, KvKind kind, Visibility visibility) {
  const Trace::Shared shared;
  const auto [entry, is_new] = shard.gathers.try_emplace({kind.of_side_input, visibility.causal, visibility.window});
  if (is_new) entry->second = gather_keys(shard, kind, visibility);
  return entry->second.get();
}

}  // namespace burnish
