#pragma once

#include "ops/layout.h"

namespace burnish {

/// Which experts each token goes to.
struct Routing {
  /// Each token takes the `choices` likeliest. With `renormalised`, their shares add up to 1.
  Routing(const Tensor& logits_TE, int64_t choices, bool renormalised);

  /// What the balance loss needs of one layer, T by 2 by E: the probabilities, and 1 for each chosen expert.
  /// Those of several layers add up.
  [[nodiscard]] Tensor statistics() const;

  Tensor probabilities_TE;
  Tensor chosen_TC;
  /// In the type of the logits.
  Tensor shares_TC;
};

/// The balance loss (Fedus et al., 2022) of each row, over all `layers` routers together as in transformers.
/// A row is a leaf of the layout with its ancestors.
Tensor balance_loss(const Layout& layout, const Tensor& statistics_T2E, int64_t layers);

}  // namespace burnish
