#pragma once

#include <span>

#include "engine/cost/model_cost.h"
#include "engine/engine_options.h"
#include "engine/stages.h"

namespace burnish {

/// The most memory that a walk through one stage's blocks takes, beyond what the store keeps.
class StageCost {
 public:
  /// The model and the placement must outlive it.
  StageCost(const ModelCost& model, const Stages& stages, int stage, const Placement& placement);

  [[nodiscard]] const ModelCost& model() const { return model_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  /// The sum of `cost(bytes, placement)` over the two kinds of weights.
  template <class Cost>
  [[nodiscard]] auto summed(const PlacedBytes& weights, const Cost& cost) const {
    return cost(weights.common, placement_) + cost(weights.experts, of_experts_);
  }
  [[nodiscard]] size_t first() const { return first_; }
  [[nodiscard]] std::span<const ModelCost::HeldBlock> blocks() const {
    return std::span(model_.blocks).subspan(first_, end_ - first_);
  }

  [[nodiscard]] Footprint scoring(const BatchShape& shape) const { return forward(shape, PassKind::score, true); }
  /// The same for a sampler's pass, less its cache.
  [[nodiscard]] Footprint decoding(const BatchShape& shape, bool leases) const;

  /// When its first blocks are `recomputed`, and it has this many such `micro_batches` to run.
  [[nodiscard]] Footprint training(const BatchShape& shape, size_t recomputed, const EngineOptions& options,
                                   double micro_batches) const;
  /// As many as the options say, or else as few as leave training within `free_bytes` of the device.
  [[nodiscard]] size_t recomputed(const BatchShape& shape, const EngineOptions& options, double free_bytes) const;

  /// What a teacher holds while its student runs a batch with so many scored positions. See walk_with_teacher.
  [[nodiscard]] Footprint teaching(double scored) const;

  /// What its weights take when all are leased at once.
  [[nodiscard]] double gathered_bytes() const;
  /// What they take besides when a sampler folds them; 0 where it would not.
  [[nodiscard]] double folded_bytes() const;
  [[nodiscard]] double cached_bytes_per_row(KvKind kind) const;

 private:
  [[nodiscard]] Footprint leased(const PlacedBytes& block, const PlacedBytes& next, const PlacedBytes* before) const;
  [[nodiscard]] Footprint forward(const BatchShape& shape, PassKind pass_kind, bool leases) const;

  const ModelCost& model_;
  const Placement& placement_;
  Placement of_experts_;
  size_t first_;
  size_t end_;
  /// The most micro-batches that are between their two passes.
  int flights_;
  /// What each block's lease takes.
  std::vector<Footprint> forward_leases_;
  std::vector<Footprint> backward_leases_;
};

/// For each memory, the fuller of the two.
Footprint fuller(const Footprint& one, const Footprint& other);

}  // namespace burnish
