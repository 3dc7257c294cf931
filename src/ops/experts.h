#pragma once

#include <vector>

#include "ops/linear.h"

namespace burnish {

/// A SwiGLU network.
struct Expert {
  Linear gate;
  Linear up;
  Linear down;
};

/// For each token, the sum of its chosen experts' outputs, each times its share. A token's choices must differ.
///
/// Tokens are sorted by expert, so each matrix is in one product. An expert that nobody chose does not run, and adds
/// nothing to its gradients. A token's result and its dropout masks do not depend on the other tokens.
Tensor mix_experts(const Pass& pass, const std::vector<Expert>& experts, const Tensor& x_TD, const Tensor& chosen_TC,
                   const Tensor& shares_TC);

}  // namespace burnish
