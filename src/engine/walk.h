#pragma once

#include <functional>
#include <optional>

#include "engine/policy.h"

namespace burnish {

/// The micro-batches of one replica. Every replica has the same count, so some may be empty: those have no pass.
struct Passes {
  size_t count = 0;
  std::function<std::optional<Pass>(size_t index)> make;
};

/// What a stage keeps of a micro-batch until its backward pass.
struct Keeping {
  /// How many of its first blocks keep only their input and run again, for a micro-batch of this many tokens.
  std::function<size_t(int64_t tokens)> recomputed = [](int64_t) { return 0; };
  /// Whether those inputs wait on the host.
  bool on_host = false;
};

/// Runs each micro-batch through this rank's blocks, each block under a lease of its weights, and keeps no graph.
/// On the last stage, `take` gets its index and the last block's output. All ranks must call it.
void walk_forward(Policy& policy, const Passes& passes, const std::function<void(size_t, const Activations&)>& take);

/// Also takes `loss` of that output, on the host, and differentiates the blocks in reverse, one at a time.
/// The gradients are added in the store.
void walk_forward_backward(Policy& policy, const Passes& passes, const Keeping& keeping,
                           const std::function<Tensor(size_t, const Activations&)>& loss);

}  // namespace burnish
