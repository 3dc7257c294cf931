#pragma once

#include "engine/cost/batch_shape.h"
#include "engine/cost/model_cost.h"

namespace burnish {

/// The device memory of one block's activations for one micro-batch, in bytes.
struct BlockMemory {
  BlockMemory(const ModelCost& model, const PricedBlock& block, const BatchShape& shape);

  double input = 0;
  /// With the input.
  double graph = 0;
  /// The most during a forward pass that keeps no graph, with the input.
  double forward = 0;
  /// The most beside the graph, while it is made or differentiated.
  double backward = 0;
};

}  // namespace burnish
