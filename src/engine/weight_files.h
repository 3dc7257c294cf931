#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/model_files.h"
#include "io/safetensors.h"
#include "model/config.h"
#include "model/model.h"

namespace burnish {

constexpr const char* model_stem = "model";
constexpr const char* adapter_stem = "adapter_model";

/// Matches a model's weights with the tensors of its checkpoint and adapter. It reads no weight, other than to compare
/// duplicates. A missing, misshapen or unused tensor is an InputError.
class WeightFiles {
 public:
  WeightFiles(const ModelFiles& files, const DecoderConfig& config, const Model& model);

  /// Null for a matrix of a new adapter.
  [[nodiscard]] const StoredTensor* source_of(const Weight& weight) const;

 private:
  std::map<std::string, StoredTensor> sources_;
};

}  // namespace burnish
