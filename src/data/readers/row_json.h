#pragma once

#include <cstdint>
#include <string_view>

#include "io/formats/json.h"

namespace burnish {

/// Parses the JSON of a row or a cell as `parse_json` does, with two differences. What Python writes for a float that
/// is not finite is read: NaN as null, and Infinity as that text. A key that an object has twice is an InputError,
/// since one of its values would be lost.
Json parse_row_json(std::string_view text, std::string_view file, int64_t first_line);

}  // namespace burnish
