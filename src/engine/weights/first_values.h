#pragma once

#include <map>
#include <string>

#include "core/random.h"
#include "engine/model_spec.h"

namespace burnish {

/// What the weights that no file has start as, with PEFT's distributions. Every rank finds the same.
class FirstValues {
 public:
  FirstValues(const ModelSpec& model_spec, DType dtype, const Quantization& quantization, RandomKey key);

  Tensor of(const Parameter& parameter);

 private:
  /// As the job computes with it, and outputs by inputs.
  [[nodiscard]] Tensor base_of(const ModelTensor& tensor) const;
  Tensor principal_factor(const ModelTensor& tensor, const Weight& weight);

  const ModelSpec& model_spec_;
  DType dtype_;
  Quantization quantization_;
  RandomKey key_;
  std::map<std::string, const ModelTensor*> by_name_;
  /// The last layer that was decomposed, since its four factors are declared in a row.
  const ModelTensor* decomposed_ = nullptr;
  Tensor down_RI_;
  Tensor up_OR_;
};

}  // namespace burnish
