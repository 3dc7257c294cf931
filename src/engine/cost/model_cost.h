#pragma once

#include <vector>

#include "engine/micro_batches.h"
#include "engine/model_spec.h"
#include "engine/runtime.h"
#include "store/footprint.h"

namespace burnish {

/// A block's cost under a job's options.
struct PricedBlock : BlockCost {
  WeightBytes weights;
  std::vector<CachedState> state;
  /// What its adapters add to `saved` and `work`.
  double adapter_saved = 0;
  double adapter_work = 0;
  bool adapters_drop = false;
  /// The bytes of the copies that products make of weights which are stored in another type: all, and the most at once.
  double widened = 0;
  double widened_at_once = 0;
  /// The share of its experts that run at once.
  double bundle = 1;
  /// Whether they do so as one stack, and the device alone routes their tokens.
  bool stacks = false;
  bool trains = false;
  /// Whether that is more than adapters or a value head.
  bool trains_base = false;
};

/// What a model costs to hold and to run, from its spec alone. The engine decides by it, and so does a plan.
struct ModelCost {
  ModelCost(const ModelSpec& model_spec, const RuntimeOptions& runtime, const Optimizer& optimizer);

  /// Whether attention makes no tensor of scores.
  [[nodiscard]] bool has_flash(const PricedBlock& block) const;

  std::vector<PricedBlock> blocks;
  /// Of each of the model's parameters.
  std::vector<WeightBytes> parameters;
  /// The elements of the largest.
  double largest_weight = 0;
  /// No gradient goes further back than this block.
  size_t first_trained = 0;
  Workload workload;
  /// The pools of a sampler's cache.
  std::vector<KvKind> kv_kinds;

  at::Device device;
  Arithmetic arithmetic;
  int capability;
  DType activations;
  /// The bytes of one of them, and how many a token has between blocks.
  double number;
  double width;
};

}  // namespace burnish
