#pragma once

#include "core/options.h"
#include "engine/micro_batches.h"
#include "engine/policy.h"
#include "ops/loss.h"

namespace burnish {

/// These change time, memory and rounding, and never the result.
struct EngineOptions {
  enum class Recompute { when_needed, always, never };

  Recompute recompute = Recompute::when_needed;
  int64_t micro_batch_tokens = 1024;

  void declare(OptionTable& table);
};

/// The verbs of which a training method is made.
class Engine {
 public:
  /// `free_bytes` is the memory that the job may take, the policy's included.
  Engine(Policy& policy, const EngineOptions& options, int64_t free_bytes);

  /// Adds the gradient of the objective over one step's examples. Returns "loss" and the objective's metrics.
  Metrics forward_backward(Examples examples, const Objective& objective, RandomKey dropout_key);

  /// The same metrics, with no gradient and no dropout.
  Metrics score(Examples examples, const Objective& objective);

  /// Clips the gradients, updates the weights, and returns the norm before clipping. When that is not finite, the
  /// gradients are dropped and no weight changes.
  double step(double learning_rate, int64_t number);

  /// How many of the first blocks run twice for a micro-batch of this size.
  [[nodiscard]] size_t recomputed_blocks(int64_t tokens) const;

 private:
  Policy& policy_;
  EngineOptions options_;
  int64_t activation_bytes_;
};

}  // namespace burnish
