#pragma once

#include "ops/pass.h"

namespace burnish {

/// Each token attends to its own segment and that segment's ancestors, or to what a cache has of its sequence. `layer`
/// names this layer's part of the cache. Keys that are given as the values too are cached once.
///
/// The optional fp32 sinks are one more score in each head's softmax, which has no value (Xiao et al., 2024).
Tensor attend(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
              const Tensor& k_TGK, const Tensor& v_TGK, const Tensor& sinks_H = {});

/// Each token attends to its side input, for whose rows the keys and values are given.
Tensor attend_to_side_input(const Pass& pass, const AttentionSettings& settings, int64_t layer, const Tensor& q_THK,
                            const Tensor& k_LGK, const Tensor& v_LGK);

}  // namespace burnish
