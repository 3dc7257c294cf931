#pragma once

#include <functional>

#include "model/model.h"
#include "store/weight_store.h"

namespace burnish {

/// Runs the blocks in order, each under a lease of its weights, and keeps no graph. Returns the last one's output.
Activations walk_forward(const Model& model, WeightStore& store, const Pass& pass);

/// Runs the blocks, takes `loss` of the last one's output, and differentiates them in reverse, one block at a time.
/// The gradients are added in the store. The first `recomputed` blocks keep only their input, and run again.
void walk_forward_backward(const Model& model, WeightStore& store, const Pass& pass, size_t recomputed,
                           const std::function<Tensor(const Activations&)>& loss);

}  // namespace burnish
