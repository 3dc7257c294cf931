#pragma once

#include "ops/layout.h"
#include "ops/parallel/communicator.h"

namespace burnish {

struct RouterConfig {
  /// How many experts each token goes to.
  int64_t choices = 0;
  /// Whether the shares of a token's experts are scaled to add up to 1, and a factor on them after that.
  bool renormalised = false;
  double scale = 1;
  /// In training, the input is multiplied by uniform noise within this distance of 1.
  double jitter = 0;
  /// DeepSeek-V3's router (DeepSeek-AI, 2024) scores each expert by a sigmoid, in fp32. A bias steers the choice and
  /// not the shares. Experts form groups, and a token chooses within those whose two best experts score highest.
  bool is_sigmoid = false;
  int64_t groups = 1;
  int64_t chosen_groups = 1;
};

/// Which experts each token goes to.
struct Routing {
  /// Only a sigmoid router has the bias. Its logits are in fp32 at least.
  Routing(const Tensor& logits_TE, const RouterConfig& router, const Tensor& bias_E = {});

  /// What the balance loss needs of one layer, T by 2 by E: the probabilities, and 1 for each chosen expert.
  /// Those of several layers add up.
  [[nodiscard]] Tensor statistics() const;

  Tensor probabilities_TE;
  Tensor chosen_TC;
  /// In the type of the logits.
  Tensor shares_TC;
};

/// The balance loss (Fedus et al., 2022) of each row, over all `layers` routers together as in transformers.
/// A row is a leaf of the layout with its ancestors, and filler's is 0. The ranks that share a layout all get those of
/// all rows.
Tensor balance_loss(const Layout& layout, const Tensor& statistics_T2E, int64_t layers,
                    Communicator* context = nullptr);

}  // namespace burnish
