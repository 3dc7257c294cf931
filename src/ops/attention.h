#pragma once

#include "ops/pass.h"

namespace burnish {

/// Attention over the layout's spans. `layer` names this layer's part of the cache, when the pass has one.
Tensor attend(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
              const Tensor& k_TGK, const Tensor& v_TGK);

/// The same with keys and values for the tokens of the layout's source. In a cache, they have rows of their own.
Tensor attend_to_source(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
                        const Tensor& k_LGK, const Tensor& v_LGK);

}  // namespace burnish
