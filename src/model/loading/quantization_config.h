#pragma once

#include "io/formats/json.h"
#include "ops/saved_format.h"

namespace burnish {

/// From the whole of config.json. Throws InputError, by name, for a format or a variant that Burnish does not read.
SavedFormat read_saved_format(const Json& config);

}  // namespace burnish
