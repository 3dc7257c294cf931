#pragma once

#include <functional>

#include "core/memory.h"
#include "engine/passes.h"

namespace burnish {

/// What a stage keeps of a micro-batch until its backward pass.
struct Recomputation {
  /// How many of its first blocks keep only their input and run again, for the micro-batch of this index.
  std::function<size_t(size_t index)> recomputed = [](size_t) { return 0; };
  /// Whether those inputs wait on the host.
  bool on_host = false;
};

/// Runs each micro-batch through this rank's blocks, each block under a lease of its weights, and keeps no graph.
/// On the last stage, `take` gets its index and the last block's output. All ranks must call it.
///
/// Returns false when memory ran out, here or in a rank that this one waited for. The rank then calls `make_room` and
/// runs no more blocks, but it still takes every lease and passes every message, so that no other rank waits for it.
[[nodiscard]] bool walk_forward(
    Policy& policy, const Passes& passes, const std::function<void(size_t, const Activations&)>& take,
    const std::function<void()>& make_room = [] {});

/// The same, less the last block. `take` gets the hidden states at all scored positions, on the host.
[[nodiscard]] bool walk_to_head(Policy& policy, const Passes& passes,
                                const std::function<void(size_t, const Tensor& hidden_ND)>& take);

/// Also takes `loss` of that output, on the host, and differentiates the blocks in reverse, one at a time.
/// The gradients are added in the store. They are of no use if it returns false on any rank.
[[nodiscard]] bool walk_forward_backward(Policy& policy, const Passes& passes, const Recomputation& recomputation,
                                         const std::function<Tensor(size_t, const Activations&)>& loss);

/// For when no smaller walk is left to try.
OutOfMemory out_of_memory(std::string_view when);

}  // namespace burnish
