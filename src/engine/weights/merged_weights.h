#pragma once

#include <map>
#include <string>

#include "engine/model_spec.h"

namespace burnish {

/// A model's tensors with its adapter, if any, folded in. Each is made when it is asked for, in fp32.
class MergedWeights {
 public:
  /// With `quantization`, the base is rounded to `dtype`, quantised and expanded again first, as an adapter that was
  /// trained so saw it. The spec must outlive this.
  MergedWeights(const ModelSpec& model_spec, DType dtype, const Quantization& quantization);

  [[nodiscard]] const ModelSpec& model_spec() const { return model_spec_; }
  /// That of the result, which is no longer tied if the adapter makes the embedding and the head differ.
  [[nodiscard]] const DecoderConfig& config() const { return config_; }
  [[nodiscard]] const ModelTensor& tensor(const std::string& name) const { return *by_name_.at(name); }

  /// One weight of the base or of the adapter, as its file has it.
  [[nodiscard]] Tensor read(const Weight& weight) const;
  [[nodiscard]] Tensor merged(const ModelTensor& tensor);

 private:
  const Tensor& factor(const Weight& weight);

  const ModelSpec& model_spec_;
  DType dtype_;
  Quantization quantization_;
  DecoderConfig config_;
  std::map<std::string, const ModelTensor*> by_name_;
  /// The members of a stack come one after another and may share their adapter's matrices, so those are read once.
  std::map<std::string, Tensor> factors_;
};

/// Throws InputError for an adapter that changes a tower. PEFT puts adapters on the towers too when their modules have
/// the targets' names; on text alone, those stay zero.
void refuse_trained_towers(const ModelSpec& model_spec);

}  // namespace burnish
