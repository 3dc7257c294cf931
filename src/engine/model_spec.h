#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/example.h"
#include "engine/weights/weight_files.h"
#include "model/adapters/freeze.h"
#include "model/config.h"
#include "model/loading/builder.h"

namespace burnish {

/// Which weights a training job trains.
struct TuningOptions {
  bool use_peft = false;
  LoraOptions lora;
  FreezeOptions freeze;
  bool disable_dropout = false;
  std::optional<double> balance_weight;
  double embedding_noise = 0;
  /// For a job that only evaluates: it has the same loss, but trains and adds no weight.
  bool frozen = false;
  bool value_head = false;
  /// See Tuning.
  std::optional<double> beta;
  /// Those whose rows an adapter is to train.
  std::vector<int64_t> tokens;

  void declare(OptionTable& table);
};

/// Gives the files the RoPE scaling of that kind with which the model reads rows of this length. Returns false when it
/// can already.
bool stretch_rope(ModelFiles& files, const std::string& kind, int64_t length);

/// A model whose config, adapter and tensor files agree, and whose weights have not been read yet.
struct ModelSpec {
  /// Without `training`, the model only runs. Without `head`, it has the one that it was saved with. Training gives a
  /// language model a new score head; any other change of head is an InputError.
  ModelSpec(ModelFiles model_files, const TuningOptions* training, std::optional<Head> head = Head::tokens);

  /// The names of the weights that are frozen in both, and come from the same files.
  [[nodiscard]] std::set<std::string> shared_with(const ModelSpec& other) const;

  /// Whether a result holds this weight.
  [[nodiscard]] bool saves(const WeightSpec& spec) const;
  /// In 16 bits most small updates would round away, so that takes a job that names such a type, and no adapter.
  [[nodiscard]] DType saved_dtype(std::optional<DType> named) const {
    return tuning.lora ? at::kFloat : named.value_or(at::kFloat);
  }

  /// The tokens on which the model says it stops, and then `others`.
  [[nodiscard]] std::vector<TokenId> stop_tokens(std::span<const TokenId> others) const;
  /// Those on which its base stops without the adapter.
  [[nodiscard]] std::vector<TokenId> base_stop_tokens() const;
  /// Copies the files of a multimodal model's processor.
  void save_processor(const Path& folder) const;
  /// The towers' tensors that a result holds: those of the adapter, or else of the base.
  [[nodiscard]] const std::vector<WeightSource>& saved_towers() const {
    return tuning.lora ? weights.adapted_towers() : weights.towers();
  }
  /// Writes the generation config that names `stop_tokens`.
  void save_stop_tokens(const Path& folder, std::span<const TokenId> others) const;

  /// Short hashes of what a checkpoint does not hold, by which a resume notices another model. They do not depend on
  /// where the files are, nor on how the config is spelled. That of the weights reads only the start of each tensor.
  [[nodiscard]] std::string config_fingerprint() const;
  [[nodiscard]] std::string frozen_fingerprint() const;
  /// The same for the first values of the trained weights, by which ranks notice that their files differ.
  [[nodiscard]] std::string trained_fingerprint() const;
  /// The same for all of the model, its adapter's settings included.
  [[nodiscard]] std::string fingerprint() const;
  /// Also of every byte of every weight, which takes as long as loading them.
  [[nodiscard]] std::string digest() const;

  ModelFiles files;
  DecoderConfig config;
  Tuning tuning;
  Model model;
  WeightFiles weights;
};

}  // namespace burnish
