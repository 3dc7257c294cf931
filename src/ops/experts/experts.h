#pragma once

#include <array>
#include <vector>

#include "ops/linear.h"

namespace burnish {

/// A network with a gate. Without `up`, the outputs of `gate` are gates and ups by turns.
struct Expert {
  Linear gate;
  Linear up;
  Linear down;
};

/// A layer's experts, as two stacks. An expert's outputs of the first are its gates and then its ups. Where the stacks
/// are transposed, as in gpt-oss, they are gates and ups by turns.
struct Experts {
  Linear gate_up;
  Linear down;
  /// An adapter from transformers 4 has a module for each matrix: these are of each expert's gate, up and down.
  std::vector<std::array<std::optional<Adapter>, 3>> own_adapters;

  [[nodiscard]] int64_t count() const { return down.weight.spec().shape[0]; }
  [[nodiscard]] bool trained() const { return gate_up.trained() || down.trained() || !own_adapters.empty(); }
  /// The index counts among the experts that leases give.
  [[nodiscard]] Expert at(int64_t index, ExpertRange held) const;
};

/// For each token, the sum of its chosen experts' outputs, each times its share. A token's choices must differ.
///
/// Tokens are sorted by expert, so each matrix is in one product. An expert that nobody chose does not run, and adds
/// nothing to its gradients. A token's result and its dropout masks do not depend on the other tokens.
Tensor mix_experts(const Pass& pass, const Experts& experts, const Tensor& x_TD, const Tensor& chosen_TC,
                   const Tensor& shares_TC, const ExpertGating& gating = {});

/// The same on one rank, for choices that count among the experts that it holds.
Tensor mix_held_experts(const Pass& pass, const Experts& experts, ExpertRange held, const Tensor& x_TD,
                        const Tensor& chosen_TC, const Tensor& shares_TC, const ExpertGating& gating);

}  // namespace burnish
