#pragma once

#include <vector>

#include "ops/layout.h"
#include "ops/parallel/context_shard.h"

namespace burnish {

/// Some of a rank's tokens. Mostly they are consecutive, and are then never copied.
class RowSet {
 public:
  RowSet(const std::vector<Run>& runs, at::Device device);

  [[nodiscard]] Tensor of(const Tensor& x) const;
  /// Writes back what `of` has given, once that is changed.
  void update(const Tensor& x, const Tensor& rows) const;
  void add(const Tensor& x, const Tensor& terms) const;

 private:
  Run run_;
  /// Undefined when they are that run.
  Tensor rows_;
};

/// The order in which a rank's queries meet the keys of all ranks, a block at a time. Keys that no query of a rank sees
/// are not sent to it.
struct RingSchedule {
  /// Those queries of one block that see any of a step's keys.
  struct Call {
    RowSet queries;
    /// Its rows count within those queries, and within the step's keys.
    KeyMap keys;
    /// Whether each sees all keys of its span.
    bool sees_all = false;
  };

  /// All ranks have as many steps. In the first ones, a rank takes its own keys.
  struct Step {
    int from = 0;
    int to = 0;
    /// The local rows of keys that go to `to`, and how many come from `from`.
    Run sent;
    int64_t received = 0;
    std::vector<Call> calls;
  };

  /// It is made once for a micro-batch.
  static const RingSchedule& of(const ContextShard& shard, KvKind kind, Visibility visibility);

  std::vector<Step> steps;
  /// The most rows that any step sends to another rank, and receives from one.
  int64_t most_sent = 0;
  int64_t most_received = 0;
};

}  // namespace burnish
