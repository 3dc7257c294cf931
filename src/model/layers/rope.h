#pragma once

#include "io/formats/json.h"
#include "ops/tensor.h"

namespace burnish {

/// Rotary position embedding: how fast each pair of channels turns, and a factor on both.
struct Rope {
  Tensor frequencies_J;
  double amplitude = 1;
};

/// A config's RoPE settings in the form of "rope_parameters", whether it has that or "rope_theta" and "rope_scaling".
Json rope_parameters(const Json& config);

/// Plain, linear, llama3 and YaRN scaling. Any other kind is refused by name.
Rope read_rope(const Json& config, int64_t head_width, int64_t max_positions);

/// Adds whichever form is missing, so that transformers 4 and 5 both read the same settings.
void write_both_rope_forms(Json& config);

}  // namespace burnish
