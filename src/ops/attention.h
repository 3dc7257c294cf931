#pragma once

#include "ops/pass.h"

namespace burnish {

/// Attention over the layout's spans. `layer` names this layer's part of the cache, when the pass has one.
Tensor attend(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
              const Tensor& k_TGK, const Tensor& v_TGK);

}  // namespace burnish
