#pragma once

#include "core/options.h"

namespace burnish {

/// Declares the options of TRL, transformers and accelerate that Burnish has no field for. One that only steers their
/// machinery is accepted without effect; one that would change the result is refused, unless its value is neutral.
void declare_foreign_options(OptionTable& table);

}  // namespace burnish
