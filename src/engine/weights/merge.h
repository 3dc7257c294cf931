#pragma once

#include "engine/weights/merged_weights.h"

namespace burnish {

struct MergeReport {
  int64_t adapted_tensors = 0;
  /// Whether the adapter made tied embeddings differ, so that they are saved apart.
  bool untied = false;
};

/// Writes the model as transformers loads it, one tensor at a time.
MergeReport save_merged(MergedWeights& weights, DType dtype, const Path& folder);

/// The norm of what rounding to `dtype` changes in the tensors that the adapter changes, over the norm of the adapter's
/// own change. It is 0 without an adapter.
double rounding_share(MergedWeights& weights, DType dtype);

}  // namespace burnish
