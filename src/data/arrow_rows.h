#pragma once

#include <string_view>

#include "io/bytes.h"

namespace burnish {

bool is_arrow_or_parquet(std::string_view bytes);

/// A line of JSON for each row of such a file, from the program burnish-arrow, which lies beside this one. That way
/// only jobs that need libarrow load it, and a file that crashes it gives an InputError.
Bytes arrow_as_json_lines(const Path& path, const Bytes& bytes, const Path& scratch);

}  // namespace burnish
