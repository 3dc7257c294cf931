#pragma once

#include <string>

namespace burnish {

/// docs/options.md.
std::string options_reference();

}  // namespace burnish
