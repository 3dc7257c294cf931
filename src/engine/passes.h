#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/policy.h"
#include "engine/replica_batch.h"

namespace burnish {

/// The micro-batches of one replica. Every replica has the same count, so some may be empty: those have no pass.
struct Passes {
  size_t count = 0;
  std::function<std::optional<Pass>(size_t index)> make;
  /// Whether their layouts are shards, so that the ranks of a context run them together.
  bool are_shared = false;
  /// Where they come from a dealt batch: what each has to be planned for.
  std::vector<BatchShape> shapes = {};
};

/// This rank's passes of a batch that has been dealt. Where the policy's experts are divided, a replica without rows
/// still has to run its own for the others, and so gets filler. All three must outlive them.
Passes passes_of(const Policy& policy, const Batch& batch, const ReplicaBatch& own,
                 std::optional<RandomKey> dropout_key);

/// Such filler, for a sampler whose experts run by these kernels.
Pass filler_pass(const Policy& policy, const Kernels& kernels);

}  // namespace burnish
