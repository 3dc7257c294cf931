#pragma once

#include <memory>

#include "ops/kernels/kernels.h"
#include "ops/kv_cache.h"
#include "ops/layout.h"
#include "ops/rotation.h"

namespace burnish {

struct Pass;

/// The pass over a layout's source; null when it has none.
std::shared_ptr<const Pass> source_pass(const Kernels& kernels, const Layout& layout, DType dtype);

/// All that a block knows besides its weights and its input. It must outlive the graphs that are recorded under it.
struct Pass {
  const Kernels& kernels;
  Layout layout;
  /// Of the activations.
  DType dtype = at::kFloat;
  /// Only while sampling.
  KvCache* cache = nullptr;
  /// Divides the logits that targets are scored by.
  double temperature = 1;
  /// The gradient of the log-probs, when the loss is linear in them and it is known before they are. The head then
  /// differentiates each tile of logits while it has it, and computes none twice.
  Tensor known_gradient_N;
  /// What an encoder's blocks run under. They use no cache.
  std::shared_ptr<const Pass> source = source_pass(kernels, layout, dtype);
  mutable RotationMemo rotations = {};
};

inline std::shared_ptr<const Pass> source_pass(const Kernels& kernels, const Layout& layout, DType dtype) {
  return layout.source ? std::make_shared<const Pass>(Pass{kernels, *layout.source, dtype}) : nullptr;
}

}  // namespace burnish
