#pragma once

#include <optional>

#include "core/random.h"
#include "engine/cost/stage_cost.h"
#include "engine/engine_options.h"
#include "engine/model_spec.h"
#include "engine/stages.h"
#include "store/weight_store.h"

namespace burnish {

/// A model with its weights in a store. Every rank makes one, and calls it alike.
class Policy {
 public:
  /// `key` draws the first values of a new adapter or head. Without a plan, this process holds all of it on the device.
  /// Frozen weights that `lender` has, under the same options and plan, are shared with it.
  Policy(ModelSpec model_spec, const RuntimeOptions& runtime, const Optimizer& optimizer, RandomKey key,
         const std::optional<ExecutionPlan>& plan = std::nullopt, const Policy* lender = nullptr);

  [[nodiscard]] const DecoderConfig& config() const { return model_spec_.config; }
  [[nodiscard]] const Tuning& tuning() const { return model_spec_.tuning; }
  [[nodiscard]] const Model& model() const { return model_spec_.model; }
  [[nodiscard]] const Kernels& kernels() const { return kernels_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Placement& placement() const { return store_.placement(); }
  [[nodiscard]] bool divides_experts() const { return placement().ranks.divides(model().experts); }
  [[nodiscard]] const Stages& stages() const { return stages_; }
  [[nodiscard]] const ModelCost& cost() const { return cost_; }
  /// Of this rank's blocks.
  [[nodiscard]] StageCost stage_cost() const { return {cost_, stages_, placement().ranks.stages.rank(), placement()}; }
  [[nodiscard]] WeightStore& store() { return store_; }

  /// Writes the model as transformers loads it, or its adapter as PEFT does. It opens no input, and only the
  /// leading rank needs the folder.
  void save(const Path& folder) const;
  /// Writes what a resume needs beside that.
  void save_training_state(const Path& folder) const;
  /// The inverse of those two.
  void restore(const Path& folder);

 private:
  ModelSpec model_spec_;
  const Kernels& kernels_;
  DType dtype_;
  DType saved_dtype_;
  WeightStore store_;
  Stages stages_;
  ModelCost cost_;
};

}  // namespace burnish
