#pragma once

#include <utility>

#include "ops/kernels/kernels.h"

namespace burnish {

/// Experts' gates and ups as they were projected, and what lies between them and their hidden units.
class GatedUnits {
 public:
  /// `up_MF` is undefined if the other has both.
  GatedUnits(const ExpertGating& gating, const Tensor& gate_MF, const Tensor& up_MF)
      : gating_(gating),
        is_interleaved_(!up_MF.defined()),
        gate_MF_(is_interleaved_ ? gate_MF.slice(1, 0, {}, 2) : gate_MF),
        up_MF_(is_interleaved_ ? gate_MF.slice(1, 1, {}, 2) : up_MF) {}

  /// The hidden units, as a factor.
  [[nodiscard]] Tensor forward(const Kernels& kernels) {
    const auto [gate_MF, up_MF] = as_plain_glu();
    // Rounding could move a number across the limit, where its slope changes.
    if (gating_.limit > 0) return kernels.glu(gate_MF, up_MF, gating_.activation);
    Gated gated = kernels.glu_as_factors(gate_MF, up_MF, gating_.activation, /*for_backward=*/true);
    gate_MF_ = std::move(gated.gate);
    up_MF_ = std::move(gated.up);
    return gated.hidden;
  }

  /// The gradients of the two that it was made from.
  [[nodiscard]] std::pair<Tensor, Tensor> backward(const Kernels& kernels, const Tensor& grad_MF) const {
    const auto [gate_MF, up_MF] = as_plain_glu();
    auto [grad_gate_MF, grad_up_MF] = kernels.glu_backward(grad_MF, gate_MF, up_MF, gating_.activation);
    if (gating_.limit > 0) {
      grad_gate_MF.mul_(gating_.gain).masked_fill_(gate_MF_ > gating_.limit, 0);
      grad_up_MF.div_(gating_.gain).masked_fill_(up_MF_.abs() > gating_.limit, 0);
    }
    if (is_interleaved_) return {at::stack({grad_gate_MF, grad_up_MF}, 2).flatten(1), {}};
    return {grad_gate_MF, grad_up_MF};
  }

 private:
  /// x sigmoid(gain x) is SiLU(gain x) / gain, so the usual kernel serves.
  [[nodiscard]] std::pair<Tensor, Tensor> as_plain_glu() const {
    const auto& [activation, limit, gain] = gating_;
    if (limit == 0) return {gate_MF_.contiguous(), up_MF_.contiguous()};
    return {gate_MF_.clamp_max(limit).mul_(gain), up_MF_.clamp(-limit, limit).add_(1).div_(gain)};
  }

  ExpertGating gating_;
  bool is_interleaved_;
  Tensor gate_MF_;
  Tensor up_MF_;
};

}  // namespace burnish
