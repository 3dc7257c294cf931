#pragma once

#include <cstdint>
#include <string>

#include "io/formats/json.h"

// The RoPE scaling that a job gives a model, as an object like "rope_scaling" in a config.

namespace burnish {

/// The settings of this kind that stretch `positions` to at least `length`, as LLaMA-Factory picks them. Null when that
/// takes no scaling.
Json rope_scaling_to_reach(const std::string& kind, int64_t length, int64_t positions);

/// config.json with that scaling. Throws InputError for settings that would not all be honoured.
Json with_rope_scaling(Json config, const Json& scaling);

}  // namespace burnish
