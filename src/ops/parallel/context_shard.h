#pragma once

#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "ops/parallel/token_blocks.h"
#include "ops/tensor.h"

namespace burnish {

struct GatheredKeys;
struct RingSchedule;
struct Halo;
struct StateChain;

/// One rank's place in a micro-batch whose tokens several share. Rows here count among all tokens, unless they are
/// called local. Every rank knows the whole tree, and so what any other needs of it.
struct ContextShard {
  /// What a block has of a segment.
  struct Piece {
    /// In local rows.
    Run run;
    size_t segment = 0;
    /// The row of the token before its first, unless it starts a sequence.
    std::optional<int64_t> before;
    /// The piece that ends with that token, if the same block has it.
    std::optional<size_t> parent;

    /// Whether it continues another block.
    [[nodiscard]] bool is_cut() const { return before && !parent; }
  };

  /// In the order of their rows.
  [[nodiscard]] std::vector<Piece> pieces_of(int some_rank) const;
  /// The row of the token before this one in its sequence.
  [[nodiscard]] std::optional<int64_t> before(int64_t row) const;
  /// The first segment that ends after this row.
  [[nodiscard]] size_t segment_at(int64_t row) const;

  int rank = 0;
  at::Device device = at::kCPU;
  /// The fewest tokens of a block that keep the device busy.
  int64_t least_block = 1;
  TokenBlocks blocks;
  std::vector<SegmentNode> segments;
  /// The keys of each segment: in its sequence, and in its side input, with the blocks of those.
  std::vector<AttentionSpan> spans;
  std::vector<AttentionSpan> side_spans;
  std::optional<TokenBlocks> side_blocks;

  /// How many scored positions each rank has.
  std::vector<int64_t> scored_counts;
  /// On the host: the place of each scored position when the ranks' are put one after another, and the places of this
  /// rank's among all.
  Tensor gathered_places_N;
  Tensor own_places;

  // A layer makes what it needs of these when it first runs.

  /// By whether the keys are a side input's, whether attention is causal, and its window.
  template <class Plan>
  using ByAttention = std::map<std::tuple<bool, bool, int64_t>, std::shared_ptr<const Plan>>;
  mutable ByAttention<GatheredKeys> gathers = {};
  mutable ByAttention<RingSchedule> rings = {};
  mutable std::shared_ptr<const Halo> halo = nullptr;
  mutable std::shared_ptr<const StateChain> chain = nullptr;
};

}  // namespace burnish
