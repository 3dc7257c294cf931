#pragma once

#include <string>

#include "io/formats/json.h"

namespace burnish {

/// A scalar, or a list of them, on one line that YAML 1.1 and 1.2 both read as that value.
std::string to_yaml(const Json& value);

}  // namespace burnish
