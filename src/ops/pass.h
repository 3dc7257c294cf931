#pragma once

#include "ops/kernels.h"
#include "ops/kv_cache.h"
#include "ops/layout.h"

namespace burnish {

/// All that a block knows besides its weights and its input. It must outlive the graphs that are recorded under it.
struct Pass {
  const Kernels& kernels;
  Layout layout;
  /// Only while sampling.
  KvCache* cache = nullptr;
  /// The gradient of the log-probs, when the loss is linear in them and it is known before they are. The head then
  /// differentiates each tile of logits while it has it, and computes none twice.
  Tensor known_gradient_N;
};

}  // namespace burnish
