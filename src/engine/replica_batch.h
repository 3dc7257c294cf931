#pragma once

#include <vector>

#include "engine/micro_batches.h"
#include "model/model.h"
#include "store/placement.h"

namespace burnish {

/// What the head said of a whole batch.
struct Report {
  Scores scores;
  /// The routers' balance loss, as a mean over the examples.
  double balance = 0;
};

/// This replica's micro-batches of a batch. It keeps the head's outputs for them, and puts them together with those of
/// the other replicas.
class ReplicaBatch {
 public:
  ReplicaBatch(const Batch& batch, const Workload& workload, int64_t max_tokens, Ranks ranks);

  [[nodiscard]] const StepCounts& counts() const { return counts_; }
  [[nodiscard]] size_t size() const { return hands_[0].size(); }
  [[nodiscard]] const MicroBatch& operator[](size_t index) const { return hands_[replica()][index]; }
  /// How many ranks divide the tokens of each.
  [[nodiscard]] int sharers() const { return batching_.sharers; }
  /// That of a micro-batch, of this batch or of the same examples as another model runs them. Replicas that run each
  /// block `together` must decide alike, and so get one that covers those of all.
  [[nodiscard]] BatchShape shape(const Batch& batch, size_t index, bool together) const;

  /// Says whose scores a table is: those of this micro-batch.
  [[nodiscard]] Scores scores(size_t index, const Tensor& table_NX) const;
  [[nodiscard]] int64_t scored_in(size_t index) const { return scored_in((*this)[index]); }

  /// The most tokens that a rank has of any micro-batch which could be cut finer, into groups or tiles; or else 0.
  [[nodiscard]] int64_t largest_divisible() const;

  /// Takes the head's output for each micro-batch in turn.
  void keep(size_t index, const Activations& output);
  /// Every rank must call it, and gets the same.
  [[nodiscard]] Report gather() const;

 private:
  [[nodiscard]] int replica() const { return ranks_.peers.rank() / sharers(); }
  [[nodiscard]] Tensor examples_of(const MicroBatch& groups) const;
  [[nodiscard]] int64_t scored_in(const MicroBatch& groups) const;

  Batch batch_;
  StepCounts counts_;
  Ranks ranks_;
  MicroBatching batching_;
  std::vector<std::vector<MicroBatch>> hands_;
  std::vector<Tensor> tables_;
  double balance_ = 0;
};

}  // namespace burnish
