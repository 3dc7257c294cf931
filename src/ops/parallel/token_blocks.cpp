#include "ops/parallel/token_blocks.h"

#include <algorithm>

namespace burnish {

TokenBlocks::TokenBlocks(int64_t tokens, int ranks, int64_t least_length) : ranks_(ranks) {
  const int64_t slots = 2 * std::clamp<int64_t>(tokens / ranks / least_length / 2, 1, 4);
  for (int slot = 0; slot < slots; ++slot) {
    for (int turn = 0; turn < ranks; ++turn) {
      const int rank = in_turn(turn, slot);
      const int64_t share = tokens * (rank + 1) / ranks - tokens * rank / ranks;
      const int64_t local = share * slot / slots;
      blocks_.push_back({blocks_.empty() ? 0 : blocks_.back().end(), local, share * (slot + 1) / slots - local, rank});
    }
  }
}

TokenBlocks::Place TokenBlocks::find(int64_t row) const {
  const Block& block = *std::ranges::upper_bound(blocks_, row, {}, &Block::end);
  return {block.rank, block.local + row - block.first};
}

std::vector<int64_t> TokenBlocks::share_of(int rank, const std::vector<int64_t>& all) const {
  std::vector<int64_t> share;
  for (int slot = 0; slot < slots() && !all.empty(); ++slot)
    share.insert(share.end(), all.begin() + at(rank, slot).first, all.begin() + at(rank, slot).end());
  return share;
}

Run clipped(const Run& run, int64_t begin, int64_t end) {
  const int64_t row = std::max(run.row, begin);
  return {row, std::max<int64_t>(std::min(run.row + run.length, end) - row, 0), run.position + row - run.row};
}

}  // namespace burnish
