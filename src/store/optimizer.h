#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/options.h"
#include "ops/kernels.h"

namespace burnish {

struct Update {
  double learning_rate = 0;
  /// Counts from 1.
  int64_t number = 1;
  /// Applied to the gradients first, for clipping.
  double gradient_scale = 1;
};

/// A rule that updates one tensor at a time. The store owns its state.
struct Optimizer {
  enum class Kind { adamw, sgd };

  Kind kind = Kind::adamw;
  double weight_decay = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double max_grad_norm = 1;

  void declare(OptionTable& table);

  /// The fp32 tensors that it keeps for each weight. They have the weight's shape, and start as zeros.
  [[nodiscard]] std::vector<std::string> state_names() const;

  /// The factor that brings gradients of this norm down to `max_grad_norm`.
  [[nodiscard]] double clipping(double norm) const;

  void apply(const Kernels& kernels, const Tensor& weight, const Tensor& gradient, std::span<const Tensor> state,
             const Update& update) const;
};

}  // namespace burnish
