#pragma once

#include <cstdint>

#include "io/formats/json.h"

namespace arrow {
class Array;
}  // namespace arrow

namespace burnish {

/// One value of a valid array. A struct loses the null fields that only other rows have, but a message keeps its
/// "content". Bytes that are not text become null, and dates and the like become text.
Json value_at(const arrow::Array& array, int64_t index);

}  // namespace burnish
