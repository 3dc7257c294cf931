#pragma once

#include <vector>

#include "engine/model_spec.h"
#include "store/weight_store.h"

namespace burnish {

/// A trained adapter and the frozen one beneath it, side by side as one plain LoRA of the original base. Any program
/// loads that, with no second file and no changed base. All its modules have one rank and one scale, since servers
/// read no patterns; zeros fill what a module lacks.
struct JoinedAdapter {
  JoinedAdapter(const ModelSpec& model_spec, const WeightStore& store);

  /// Whether it stands for this weight.
  static bool covers(const WeightSpec& spec);

  int64_t rank = 0;
  LoraConfig config;
  std::vector<TensorToSave> tensors;
};

}  // namespace burnish
