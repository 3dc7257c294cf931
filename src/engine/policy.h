#pragma once

#include <memory>
#include <span>

#include "core/example.h"
#include "core/random.h"
#include "engine/runtime.h"
#include "engine/weight_files.h"
#include "model/builder.h"
#include "model/config.h"
#include "store/weight_store.h"

namespace burnish {

/// Which weights a training job trains.
struct TuningOptions {
  bool use_peft = false;
  LoraOptions lora;
  bool disable_dropout = false;
  std::optional<double> balance_weight;

  void declare(OptionTable& table);
};

/// A model whose config, adapter and tensor files agree, and whose weights have not been read yet.
struct Blueprint {
  /// Without `training`, the model only runs.
  Blueprint(ModelFiles model_files, const TuningOptions* training);

  /// The tokens on which the model says it stops, and then `others`.
  [[nodiscard]] std::vector<TokenId> stop_tokens(std::span<const TokenId> others) const;
  /// Writes the generation config that says so.
  void save_stop_tokens(const Path& folder, std::span<const TokenId> others) const;

  /// Short hashes of what a checkpoint does not hold, by which a resume notices another model. They do not depend on
  /// where the files are, nor on how the config is spelled. That of the weights reads only the start of each tensor.
  [[nodiscard]] std::string config_fingerprint() const;
  [[nodiscard]] std::string frozen_fingerprint() const;

  ModelFiles files;
  DecoderConfig config;
  Tuning tuning;
  Model model;
  WeightFiles weights;
};

/// A language model with its weights in a store.
class Policy {
 public:
  /// `key` draws a new adapter's first values.
  Policy(Blueprint blueprint, const RuntimeOptions& runtime, const Optimizer& optimizer, RandomKey key,
         std::unique_ptr<Placement> placement = std::make_unique<Placement>());

  [[nodiscard]] const DecoderConfig& config() const { return blueprint_.config; }
  [[nodiscard]] const Model& model() const { return blueprint_.model; }
  [[nodiscard]] const Kernels& kernels() const { return kernels_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] WeightStore& store() { return store_; }

  /// Writes the model as transformers loads it, or its adapter as PEFT does. It reads no file.
  void save(const Path& folder) const;
  /// Writes what a resume needs beside that.
  void save_training_state(const Path& folder) const;
  /// The inverse of those two.
  void restore(const Path& folder);

 private:
  Blueprint blueprint_;
  const Kernels& kernels_;
  DType dtype_;
  WeightStore store_;
};

}  // namespace burnish
