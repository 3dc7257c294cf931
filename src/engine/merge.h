#pragma once

#include "engine/model_spec.h"

namespace burnish {

struct MergeReport {
  int64_t adapted_tensors = 0;
  /// Whether the adapter made tied embeddings differ, so that they are saved apart.
  bool untied = false;
};

/// Writes the base model with its adapter folded in, one tensor at a time. The sums are made in fp32.
/// With `quantization`, the base is quantised and expanded again first, as an adapter that was trained so saw it.
MergeReport merge_adapter(const ModelSpec& model_spec, DType dtype, const Quantization& quantization,
                          const Path& folder);

}  // namespace burnish
