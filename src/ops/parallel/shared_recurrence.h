#pragma once

#include <functional>

#include "ops/pass.h"

// Recurrent ops, for a pass whose tokens several ranks share. Each runs the op of a single rank, once, on the rank's
// own tokens and a few more, so that no rank waits for the one before it.

namespace burnish {

/// The tokens before each of the rank's blocks are fetched, and put in front.
Tensor convolve_shard(const Pass& pass, const Tensor& x_TC,
                      const std::function<Tensor(const Recurrence&, const Tensor& x_LC)>& convolve);

/// The gated delta rule is affine in its state: a stretch of tokens takes S to M S + B. Each rank finds M and B for its
/// own stretches, and the ranks then compose those maps into the states that their stretches start from.
Tensor delta_rule_shard(const Pass& pass, const DeltaRule& inputs, const std::function<Tensor(const DeltaRule&)>& run);

}  // namespace burnish
