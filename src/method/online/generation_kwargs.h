#pragma once

#include <string>

#include "train/stops.h"

namespace burnish {

/// Applies TRL's `generation_kwargs`, an object as JSON or nothing. Throws InputError for a key that it cannot honour.
void apply_generation_kwargs(const std::string& json, Sampling& sampling, StopOptions& stops);

}  // namespace burnish
