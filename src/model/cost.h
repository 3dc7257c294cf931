#pragma once

#include <cstdint>

#include "ops/spans.h"

namespace burnish {

/// What a block takes for each row that it runs, in numbers and multiply-adds, less its adapters.
struct BlockCost {
  /// What its rows are.
  enum class Rows { tokens, source, scored };

  struct Attention {
    int64_t heads = 0;
    int64_t kv_heads = 0;
    int64_t head_width = 0;
    int64_t window = Visibility().window;
    bool drops = false;
    bool caps = false;
  };

  struct FeedForward {
    /// Its part of the block's two figures.
    int64_t saved = 0;
    int64_t work = 0;
    /// The width of its hidden state, in one expert.
    int64_t hidden = 0;
    int64_t experts = 1;
    int64_t choices = 1;
    /// Whether its experts run as one stack, on a device that can do that.
    bool stackable = false;
  };

  Rows rows = Rows::tokens;
  /// What its graph holds, its input included.
  int64_t saved = 0;
  /// Of the products with weights in its forward pass.
  int64_t work = 0;
  int64_t logits = 0;
  /// A soft cap keeps a second tile of them.
  bool caps_logits = false;
  /// For a decoder's layer, the part of the first two that is for each token of the source instead.
  int64_t saved_of_source = 0;
  int64_t work_on_source = 0;
  Attention attention;
  FeedForward feed_forward;
};

}  // namespace burnish
