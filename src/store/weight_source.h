#pragma once

#include <map>
#include <string>
#include <variant>

#include "ops/weight.h"
#include "store/quantization.h"
#include "store/tensor_io.h"

namespace burnish {

/// Where a weight is in a checkpoint.
struct WeightSource {
  StoredTensor tensor;
  /// When bitsandbytes saved it in 4 bits, `tensor` is its codes, and these are the tensors "NAME.PART" by PART.
  std::map<std::string, StoredTensor> parts;

  /// Throws InputError when it is missing, or is dense and has another shape or is no float.
  static WeightSource find(const TensorFiles& files, const std::string& name, const WeightSpec& spec);
};

using WeightValue = std::variant<Tensor, PackedWeight>;

/// Reads a weight. A frozen linear layer is packed when it was saved so, or when `quantization` asks for that; it is
/// then rounded to `dtype` first, as transformers does. Any other weight is dense.
WeightValue read_weight(const WeightSource& source, const WeightSpec& spec, DType dtype,
                        const Quantization& quantization);

Tensor as_dense(const WeightValue& value);

}  // namespace burnish
