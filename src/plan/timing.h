#pragma once

#include "engine/cost/stage_cost.h"
#include "ops/loss.h"
#include "plan/hardware.h"

namespace burnish {

/// The seconds that one stage takes. What its blocks do is traced, and divided by the hardware's rates.
class StageTime {
 public:
  /// Both must outlive it.
  StageTime(const StageCost& stage, const Hardware& hardware)
      : stage_(stage), model_(stage.model()), hardware_(hardware) {}

  /// For one micro-batch.
  [[nodiscard]] double scoring(const BatchShape& shape, PassKind pass_kind = PassKind::score, bool leases = true) const;
  [[nodiscard]] double training(const BatchShape& shape, size_t recomputed, Objective::Form form,
                                bool offloads_activations) const;
  /// For one token of each of these sequences, which attend to `context` tokens on average.
  [[nodiscard]] double decoding(double sequences, double context, PassKind pass_kind, bool leases) const;
  /// To lease all its weights at once.
  [[nodiscard]] double gathering() const;
  /// For all that happens once in an update of these weights, the exchange of whole gradients included.
  [[nodiscard]] double updating(const PlacedBytes& all, const Optimizer& optimizer) const;

 private:
  [[nodiscard]] double multiplying(const Work::Product& product) const;
  /// For one pass of a block, beside these seconds of transfers. In a graph, the host starts no kernel.
  [[nodiscard]] double running(const Work& work, const BatchShape& shape, double transfers,
                               bool in_graph = false) const;
  [[nodiscard]] double fetching(const PlacedBytes& weights) const;
  [[nodiscard]] double handing_in(const PlacedBytes& weights) const;
  [[nodiscard]] double between_stages(const BlockTracer::Costs& costs) const;
  /// Of a gather or a reduction among the peers of that placement.
  [[nodiscard]] double rate_among(const Placement& placement) const;

  const StageCost& stage_;
  const ModelCost& model_;
  const Hardware& hardware_;
};

}  // namespace burnish
