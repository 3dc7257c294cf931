#pragma once

#include <map>
#include <string>

#include "model/config.h"
#include "model/loading/builder.h"
#include "model/loading/files.h"
#include "model/model.h"
#include "store/tensor_io.h"
#include "store/weight_source.h"

namespace burnish {

/// Matches a model's weights with the tensors of its checkpoint and adapter. It reads no weight, other than to compare
/// duplicates. A missing, misshapen or unused tensor is an InputError. Where the checkpoint fuses a layer's experts,
/// the source of each one's matrix is its slice of that tensor.
class WeightFiles {
 public:
  WeightFiles(const ModelFiles& files, const DecoderConfig& config, const Tuning& tuning, const Model& model);

  /// Whether there are no files, which a plan can do without. Its sources then have only the config's type.
  [[nodiscard]] bool are_assumed() const { return are_assumed_; }

  /// Also of a stack's member. Null for a matrix of a new adapter, and for a new head.
  [[nodiscard]] const WeightSource* source_of(const Weight& weight) const;

  /// The name under which a weight of the base is saved, which follows the checkpoint's own spelling.
  [[nodiscard]] std::string saved_name(const std::string& name) const;

  /// The tensors of the towers, in the base and in the adapter. Burnish never runs them, and saves them as they are.
  [[nodiscard]] const std::vector<WeightSource>& towers() const { return towers_; }
  [[nodiscard]] const std::vector<WeightSource>& adapted_towers() const { return adapted_towers_; }

 private:
  std::map<std::string, WeightSource> sources_;
  bool are_assumed_ = false;
  /// ModuleNames::published, if the checkpoint is spelled so.
  std::vector<std::pair<std::string, std::string>> spellings_;
  std::vector<WeightSource> towers_;
  std::vector<WeightSource> adapted_towers_;
};

/// Copies of such tensors, as this rank passes them to `save_tensors`. FP8 becomes bf16, and any other
/// quantised one is an InputError.
std::vector<TensorToSave> copies_of(const std::vector<WeightSource>& sources, int rank = 0);

}  // namespace burnish
