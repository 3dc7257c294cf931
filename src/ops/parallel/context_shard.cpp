#include "ops/parallel/context_shard.h"

#include <algorithm>

namespace burnish {

std::vector<ContextShard::Piece> ContextShard::pieces_of(int some_rank) const {
  std::vector<Piece> pieces;
  for (int slot = 0; slot < blocks.slots(); ++slot) {
    const TokenBlocks::Block& block = blocks.at(some_rank, slot);
    if (block.length == 0) continue;
    // A block has a piece of each of some consecutive segments.
    const size_t first_segment = segment_at(block.first);
    const size_t first_piece = pieces.size();
    for (size_t i = first_segment; i < segments.size() && segments[i].run.row < block.end(); ++i) {
      const auto [row, length, position] = clipped(segments[i].run, block.first, block.end());
      Piece& piece = pieces.emplace_back(Piece{{block.local + row - block.first, length, position}, i, before(row)});
      if (piece.before >= block.first) piece.parent = first_piece + *segments[i].parent - first_segment;
    }
  }
  return pieces;
}

std::optional<int64_t> ContextShard::before(int64_t row) const {
  const auto& [run, parent] = segments[segment_at(row)];
  if (row > run.row) return row - 1;
  if (!parent) return std::nullopt;
  return segments[*parent].run.row + segments[*parent].run.length - 1;
}

size_t ContextShard::segment_at(int64_t row) const {
  const auto end_of = [](const SegmentNode& segment) { return segment.run.row + segment.run.length; };
  return std::ranges::upper_bound(segments, row, {}, end_of) - segments.begin();
}

}  // namespace burnish
