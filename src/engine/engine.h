#pragma once

#include <optional>

#include "engine/engine_options.h"
#include "engine/loss_scale.h"
#include "engine/micro_batches.h"
#include "engine/policy.h"
#include "ops/loss.h"

namespace burnish {

/// The verbs of which a training method is made. Every rank calls them alike, with all the examples of the step, and
/// gets the same results.
class Engine {
 public:
  /// `free_bytes` is the device memory that activations may take.
  Engine(Policy& policy, const EngineOptions& options, int64_t free_bytes);

  /// Adds the gradient of the objective over one step's examples. Returns "loss" and the objective's metrics.
  Metrics forward_backward(Examples examples, const Objective& objective, RandomKey dropout_key);

  /// The same metrics, with no gradient and no dropout.
  Metrics score(Examples examples, const Objective& objective);

  /// Clips the gradients, updates the weights, and returns the norm before clipping. When that is not finite, the
  /// gradients are dropped and no weight changes.
  double step(double learning_rate, int64_t number);

  /// After such a step, lower this and run the step again, for as long as it can be lowered.
  [[nodiscard]] LossScale& loss_scale() { return loss_scale_; }

  /// How many of this rank's first blocks run twice for a micro-batch of this size.
  [[nodiscard]] size_t recomputed_blocks(int64_t tokens) const;

 private:
  /// This replica's share.
  [[nodiscard]] std::vector<MicroBatch> micro_batches(Examples examples) const;
  [[nodiscard]] std::optional<Pass> pass_for(Examples examples, const MicroBatch& chosen,
                                             std::optional<RandomKey> dropout_key) const;

  Policy& policy_;
  EngineOptions options_;
  Workload workload_;
  int64_t activation_bytes_;
  LossScale loss_scale_;
};

}  // namespace burnish
