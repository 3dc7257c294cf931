#pragma once

#include "ops/linear.h"

namespace burnish {

/// How many logits exist at once, unless that would be fewer than 64 rows of them.
constexpr int64_t default_tile_logits = int64_t{1} << 24;

/// From the hidden states at the layout's scored positions to the scores of its targets. Logits exist only a tile at a
/// time. Only the log-probs carry a gradient.
TokenScores score_targets(const Pass& pass, const Linear& head, const Tensor& hidden_ND,
                          int64_t tile_logits = default_tile_logits);

}  // namespace burnish
