#pragma once

#include "ops/kernels/recurrent.h"

namespace burnish::plain {

/// The delta rule as it is defined, a token at a time.
Tensor delta_rule_by_token(const DeltaRule& inputs);

}  // namespace burnish::plain
