#pragma once

#include <vector>

#include "engine/blueprint.h"
#include "engine/engine_options.h"
#include "engine/runtime.h"
#include "store/footprint.h"

namespace burnish {

/// What a plan must make room for.
struct Demand {
  const Blueprint& blueprint;
  const RuntimeOptions& runtime;
  const Optimizer& optimizer;
  const EngineOptions& engine;
  /// Of the largest micro-batch, and of the longest example.
  int64_t tokens = 0;
  int64_t longest = 0;
  /// The models that are held beside it, and run in turn with it.
  std::vector<const Blueprint*> others;
  /// How many sequences it samples at once, if any.
  int64_t sampled = 0;
};

/// An estimate of what one pipeline stage has to hold, whatever the placement.
struct StageBytes {
  WeightBytes weights;
  WeightBytes largest_block;
  /// What one block needs while it runs, beyond the graphs and inputs that are kept.
  int64_t scratch = 0;
  /// Those, with as much recomputed as the options allow.
  Footprint activations;
};

std::vector<StageBytes> measure(const Demand& demand, int stage_count);

}  // namespace burnish
