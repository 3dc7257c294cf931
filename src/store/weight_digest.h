#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/weight_source.h"

namespace burnish {

/// A hash of the text, and of every byte that the sources have in their files.
std::string digest_of(std::string_view text, const std::vector<const WeightSource*>& sources);

}  // namespace burnish
