#pragma once

#include "ops/linear.h"
#include "ops/weight.h"

namespace burnish {

/// From the hidden states at the layout's scored positions to the scores of its targets. Logits exist only a tile at a
/// time. See Score for which carry a gradient. With a soft cap, a logit x becomes soft_cap * tanh(x / soft_cap).
TokenScores score_targets(const Pass& pass, const Linear& head, const Tensor& hidden_ND,
                          std::optional<int64_t> tile = std::nullopt, const TokenRows& token_rows = {},
                          double soft_cap = 0);

/// All logits at once, and with no gradient, for sampling.
Tensor logits_of(const Pass& pass, const Linear& head, const TokenRows& token_rows, const Tensor& hidden_ND,
                 double soft_cap = 0);

}  // namespace burnish
