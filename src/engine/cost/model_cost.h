#pragma once

#include <vector>

#include "engine/cost/block_tracer.h"
#include "engine/micro_batches.h"

namespace burnish {

/// What a model costs to hold and to run, from its spec alone. The engine decides by it, and so does a plan.
struct ModelCost {
  struct HeldBlock {
    PlacedBytes weights;
    std::vector<CachedState> state;
    /// It is neither an embedding nor the head.
    bool is_layer = false;
  };

  /// The model's blocks must outlive it. Where the ranks divide its experts, it is for the one that has the most.
  ModelCost(const ModelSpec& model_spec, const RuntimeOptions& runtime, const Optimizer& optimizer,
            const Ranks& ranks = {});

  std::vector<HeldBlock> blocks;
  /// Of each of the model's parameters.
  std::vector<PlacedBytes> parameters;
  /// The elements of the largest.
  double largest_weight = 0;
  /// No gradient goes further back than this block.
  size_t first_trained = 0;
  Workload workload;
  /// The pools of a sampler's cache.
  std::vector<KvKind> kv_kinds;

  at::Device device;
  Arithmetic arithmetic;
  DType activations;
  /// The bytes of one of them.
  double number;
  /// Those of a cached key or value.
  double cached_number;
  double vocabulary;
  double width;
  double experts;
  BlockTracer traced;

 private:
  ModelCost(const ModelSpec& model_spec, const RuntimeOptions& runtime, const Optimizer& optimizer,
            const BlockTracer::Sizes& sizes, int expert_ranks);
};

}  // namespace burnish
