#pragma once

#include "ops/layout.h"

namespace burnish {

/// Which experts each token goes to.
struct Routing {
  /// Each token takes the `choices` likeliest. With `renormalised`, their shares add up to 1.
  Routing(const Tensor& logits_TE, int64_t choices, bool renormalised);

  /// What the balance loss needs of one layer: the probabilities, and below them 1 for each expert that was chosen.
  /// Those of several layers add up.
  [[nodiscard]] Tensor statistics_T2E() const;

  Tensor probabilities_TE;
  Tensor chosen_TC;
  /// In the type of the logits.
  Tensor shares_TC;
};

/// The balance loss (Fedus et al., 2022) of each row, over all `layers` routers together as in transformers.
/// A row is a span that no other continues, with the prefixes that it continues.
Tensor balance_loss(const Layout& layout, const Tensor& statistics_T2E, int64_t layers);

}  // namespace burnish
