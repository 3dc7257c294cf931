#pragma once

#include <string>
#include <string_view>

#include "model/config.h"

namespace burnish::gguf {

/// What llama.cpp takes for granted about one family. A model that differs from it is refused.
struct Architecture {
  /// Whether a file has a head apart from the embedding.
  enum class Output { unless_tied, always, never };

  /// transformers' name, and llama.cpp's.
  std::string_view model_type;
  std::string_view name;
  /// Its RoPE turns neighbouring channels, and not the two halves of a head.
  bool interleaves_rope = false;
  /// It reads a divisor for each of RoPE's frequencies.
  bool has_rope_factors = false;
  /// It reads biases beyond those of queries, keys and values.
  bool has_biases = false;
  /// Its heads together are as wide as the model.
  bool heads_fill_width = false;
  /// All but every so many layers have a sliding window. With 0, none has.
  int64_t window_period = 0;
  /// Its layers with a window have a plain RoPE with a base of its own.
  bool has_window_rope = false;
  /// At this depth, it scales attention by the model's width over its heads, and not by a head's width.
  int64_t depth_scaled_by_width = 0;
  Activation activation = Activation::silu;
  /// Its routers do, or do not, scale a token's shares to add up to 1. Unset where the file says.
  std::optional<bool> renormalises;
  Output output = Output::unless_tied;
  std::string_view feed_forward_norm = "ffn_norm";
  std::string_view final_norm = "output_norm";

  /// Throws InputError, which says that llama.cpp has no `feature` in this architecture, unless the model `fits`.
  void require_that(bool fits, std::string_view feature) const;
};

/// Throws InputError for a family that llama.cpp does not run.
const Architecture& architecture_of(const DecoderConfig& config);

}  // namespace burnish::gguf
