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
  [[nodiscard]] const MicroBatch& operator[](size_t index) const { return hands_[ranks_.replicas.rank()][index]; }

  /// Says whose scores a table is: those of this micro-batch.
  [[nodiscard]] Scores scores(size_t index, const Tensor& table_NX) const;
  [[nodiscard]] int64_t scored_in(size_t index) const { return scored_in((*this)[index]); }

  /// The most tokens of any replica's micro-batch that has several groups; 0 when none has.
  [[nodiscard]] int64_t largest_divisible() const;

  /// Takes the head's output for the next micro-batch that is not empty.
  void keep(const Activations& output);
  /// Every rank must call it, and gets the same.
  [[nodiscard]] Report gather() const;

 private:
  [[nodiscard]] Tensor examples_of(const MicroBatch& groups) const;
  [[nodiscard]] int64_t scored_in(const MicroBatch& groups) const;

  Batch batch_;
  StepCounts counts_;
  Ranks ranks_;
  std::vector<std::vector<MicroBatch>> hands_;
  std::vector<Tensor> tables_;
  double balance_ = 0;
};

}  // namespace burnish
