#pragma once

#include <vector>

#include "ops/linear.h"

namespace burnish {

/// A network with a gate. Without `up`, the outputs of `gate` are gates and ups by turns.
struct Expert {
  Linear gate;
  Linear up;
  Linear down;
};

/// How an expert's gates and ups make its hidden units: activation(gate) * up, unless there is a limit.
struct ExpertGating {
  /// SiLU, or the tanh form of GELU.
  Activation activation = Activation::silu;
  /// gpt-oss has gate * sigmoid(gain * gate) * (up + 1). Its gates are cut at this from above, and its ups both ways.
  double limit = 0;
  double gain = 1;
};

/// For each token, the sum of its chosen experts' outputs, each times its share. A token's choices must differ.
///
/// Tokens are sorted by expert, so each matrix is in one product. An expert that nobody chose does not run, and adds
/// nothing to its gradients. A token's result and its dropout masks do not depend on the other tokens.
Tensor mix_experts(const Pass& pass, const std::vector<Expert>& experts, const Tensor& x_TD, const Tensor& chosen_TC,
                   const Tensor& shares_TC, const ExpertGating& gating = {});

}  // namespace burnish
