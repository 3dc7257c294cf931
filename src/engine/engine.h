#pragma once

#include <optional>

#include "engine/engine_options.h"
#include "engine/loss_scale.h"
#include "engine/policy.h"
#include "engine/replica_batch.h"
#include "engine/walk.h"
#include "ops/loss.h"

namespace burnish {

/// The verbs of which a training method is made. Every rank calls them alike, with all the examples of the step, and
/// gets the same results.
class Engine {
 public:
  /// `free_bytes` is the device memory that a walk may take. One that runs out all the same is made again, with more
  /// recomputed or with smaller micro-batches, and so are all later ones.
  Engine(Policy& policy, const EngineOptions& options, int64_t free_bytes, Warn warn = [](const std::string&) {});
  Engine(Policy& policy, const ExecutionPlan& plan) : Engine(policy, plan.engine, plan.free_bytes, plan.warn) {}

  /// A model whose Tuning has a `beta` needs this before any verb. The teacher is placed as it is, and outlives it.
  void learn_from(Policy& teacher) { teacher_ = &teacher; }

  /// Adds the gradient of the objective over one step's examples. Returns "loss" and the objective's metrics.
  Metrics forward_backward(const Batch& batch, const Objective& objective,
                           std::optional<RandomKey> dropout_key = std::nullopt);

  /// The same metrics, with no gradient and no dropout.
  Metrics evaluate(const Batch& batch, const Objective& objective);

  /// What the head says of the examples, with no gradient.
  Scores score(const Batch& batch, std::optional<RandomKey> dropout_key = std::nullopt);

  /// Clips the gradients, updates the weights, and returns the norm before clipping. When that is not finite, the
  /// gradients are dropped and no weight changes.
  double step(double learning_rate, int64_t number) { return step({this}, learning_rate, number); }
  /// The same for models that train together, by their joint norm.
  static double step(const std::vector<Engine*>& engines, double learning_rate, int64_t number);

  /// After such a step, lower this and run the step again, for as long as it can be lowered.
  [[nodiscard]] LossScale& loss_scale() { return loss_scale_; }

  [[nodiscard]] Policy& policy() const { return policy_; }
  [[nodiscard]] int64_t free_bytes() const { return free_bytes_; }
  [[nodiscard]] int64_t micro_batch_tokens() const { return micro_batch_tokens_; }

  /// How many of this rank's first blocks run twice for such a micro-batch.
  [[nodiscard]] size_t recomputed_blocks(const BatchShape& shape) const;

 private:
  /// Takes the rank's share of the batch, and returns whether memory sufficed.
  using Walk = std::function<bool(ReplicaBatch&, const Passes&)>;

  Report forward(const Batch& batch, std::optional<RandomKey> dropout_key);
  Report differentiate(const Batch& batch, const Objective& objective, std::optional<RandomKey> dropout_key);
  Report insist_on(const Batch& batch, bool trains, std::optional<RandomKey> dropout_key, const Walk& walk);
  void retreat(const ReplicaBatch& failed, bool trains);
  [[nodiscard]] Metrics metrics_of(const Report& report, const Batch& batch, const Objective& objective) const;

  Policy& policy_;
  Policy* teacher_ = nullptr;
  EngineOptions options_;
  int64_t micro_batch_tokens_;
  int64_t free_bytes_;
  Warn warn_;
  LossScale loss_scale_;
  /// Whether the store has gradients that no update has used.
  bool has_gradients_ = false;
};

}  // namespace burnish
