#pragma once

#include "engine/cost/stage_cost.h"
#include "ops/loss.h"
#include "plan/hardware.h"

namespace burnish {

/// The seconds that one stage takes. Arithmetic and memory traffic are counted, and divided by the hardware's rates.
class StageTime {
 public:
  /// Both must outlive it.
  StageTime(const StageCost& stage, const Hardware& hardware)
      : stage_(stage), model_(stage.model()), hardware_(hardware) {}

  /// For one micro-batch.
  [[nodiscard]] double scoring(const BatchShape& shape, bool leases = true) const;
  [[nodiscard]] double training(const BatchShape& shape, size_t recomputed, Objective::Form form,
                                bool offloads_activations) const;
  /// For one token of each of these sequences, which attend to `context` tokens on average.
  [[nodiscard]] double decoding(double sequences, double context, bool leases) const;
  /// To lease all its weights at once.
  [[nodiscard]] double gathering() const;
  /// For all that happens once in an update of these weights, the exchange of whole gradients included.
  [[nodiscard]] double updating(const WeightBytes& weights, const Optimizer& optimizer) const;

 private:
  struct Forward {
    double products = 0;
    double adapters = 0;
    double attention = 0;
    double pointwise = 0;

    [[nodiscard]] double total() const { return products + adapters + attention + pointwise; }
  };

  [[nodiscard]] Forward forward(const PricedBlock& block, const BatchShape& shape) const;
  [[nodiscard]] double fetching(const PricedBlock& block) const;
  [[nodiscard]] double handing_in(const PricedBlock& block) const;
  [[nodiscard]] double latency(const PricedBlock& block) const;
  [[nodiscard]] double between_stages(const BatchShape& shape) const;
  [[nodiscard]] double together(double arithmetic, double starts, double transfers) const;
  /// The share of a tensor that the other replicas have.
  [[nodiscard]] double others() const { return 1 - 1.0 / stage_.placement().ranks.replicas.size(); }

  const StageCost& stage_;
  const ModelCost& model_;
  const Hardware& hardware_;
};

}  // namespace burnish
