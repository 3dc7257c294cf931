#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/spans.h"
#include "ops/tensor.h"

namespace burnish {

/// A convolution reads a token and at most this many before it.
constexpr int64_t convolution_reach = 3;

/// Segments cut into chunks of one length, for batched products. Chunks are ordered by their depth in the tree, so the
/// chunks of one level need only the states of the level before.
struct ChunkIndex {
  ChunkIndex(std::span<const SegmentNode> segments, at::Device device);

  int64_t length = 1;
  /// The token in each place of each chunk; T where a segment's last chunk is not full.
  Tensor tokens;
  /// The place of each token.
  Tensor places_T;
  /// For each level, how many chunks it has, and the chunk of the level before that each continues.
  std::vector<int64_t> counts;
  std::vector<Tensor> parents;
  /// The last chunk of each segment.
  Tensor last_S;
};

/// How state passes along the segments of a layout. A root starts from nothing, or from a row of the cache, and any
/// other segment from a fork of its parent's state.
class Recurrence {
 public:
  Recurrence() = default;
  /// With a cache, every segment is a root, and has the row that it reads, or -1, and the row that it writes.
  Recurrence(std::vector<SegmentNode> segments, const std::vector<int64_t>& from, const std::vector<int64_t>& to,
             at::Device device);

  [[nodiscard]] std::span<const SegmentNode> segments() const { return shared_->segments; }

  // A model without recurrent layers needs neither of these two, so they are made when first asked for.

  /// For each token, and then for the one that would follow each segment, the rows of the `convolution_reach` tokens
  /// before it, the nearest last. -1 stands before a sequence's start. The cached tokens of the segments have the rows
  /// from T on.
  [[nodiscard]] const Tensor& history() const;
  [[nodiscard]] const ChunkIndex& chunks() const;

  /// Undefined without a cache.
  Tensor from_S;
  Tensor to_S;

 private:
  struct Shared {
    std::vector<SegmentNode> segments;
    at::Device device;
    Tensor history;
    std::optional<ChunkIndex> chunks;
  };

  /// Copies share it, since a CUDA graph can upload nothing.
  std::shared_ptr<Shared> shared_;
};

}  // namespace burnish
