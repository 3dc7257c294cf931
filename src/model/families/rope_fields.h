#pragma once

#include "io/formats/json.h"
#include "model/config.h"

namespace burnish {

/// A config's RoPE settings in the form of "rope_parameters", whether it has that or "rope_theta" and "rope_scaling".
Json rope_parameters(const Json& config);

/// Plain, linear, llama3 and YaRN scaling, on whole heads. Any other kind is refused by name.
Rope read_rope(const Json& config, int64_t head_width, int64_t max_positions);

/// The same on the share of each head that "partial_rotary_factor" gives.
Rope read_partial_rope(const Json& config, int64_t head_width, int64_t max_positions);

/// That with LongRoPE too.
Rope read_phi_rope(const Json& config, int64_t head_width, int64_t max_positions);

/// As read_rope, and Gemma 4's kind "proportional": that of whole heads, with the slowest pairs standing still.
Rope read_proportional_rope(const Json& config, int64_t head_width, int64_t max_positions);

/// Gives layers with a window one RoPE and the others another, from `config.json`. The two bases are defaults. It also
/// spells the settings out there, as `write_both_rope_forms` does for other families.
void read_rope_by_layer_type(DecoderConfig& config, double full_theta, double sliding_theta);

/// Adds whichever form is missing, so that transformers 4 and 5 both read the same settings.
void write_both_rope_forms(Json& config);

}  // namespace burnish
