#pragma once

#include <bitset>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ops/kernels/kernels.h"

namespace burnish {

/// The parts of a set of kernels that stand or fall together, forward and backward.
enum class KernelPart {
  products,
  quantized_products,
  grouped_products,
  stacked_experts,
  adapters,
  norms,
  rotation,
  glu,
  dropout,
  attention,
  recurrent,
  graphs,
  scores,
  draws,
  adamw,
  sum_of_squares
};
constexpr size_t kernel_parts = static_cast<size_t>(KernelPart::sum_of_squares) + 1;

/// The sizes of a model that decide which variant of a kernel runs.
struct KernelShapes {
  struct Heads {
    int64_t count = 0;
    int64_t kv_count = 0;
    int64_t width = 0;
    double soft_cap = 0;
    bool shows_log_sums = false;

    auto operator<=>(const Heads&) const = default;
  };

  int64_t width = 0;
  int64_t vocabulary = 0;
  std::set<Heads> attention;
  std::optional<DeltaShape> delta;
  int64_t experts = 0;
};

struct KernelCheck {
  std::string name;
  /// The largest difference from the plain twin, as a share of the largest value.
  double error = 0;
  /// Why it may not be used; empty when it may.
  std::string fault;
};

/// Runs each part of `fast` and of the plain kernels on small inputs of this type, and compares them. The result is in
/// the order of KernelPart. Throws Error when a kernel has left the device unusable.
/// With `shapes`, it runs just what those bear on, at those sizes. `factors` is what `fast` rounds those of its
/// products to.
std::vector<KernelCheck> check_kernels(const Kernels& fast, at::Device device, DType dtype,
                                       const KernelShapes* shapes = nullptr, DType factors = at::kFloat);

/// `fast`, with the plain twins of the parts that are not trusted.
std::shared_ptr<const Kernels> with_twins(std::shared_ptr<const Kernels> fast, std::bitset<kernel_parts> trusted);

}  // namespace burnish
