#pragma once

#include "compat/key_table.h"

namespace burnish::compat {

/// The keys that the alignment handbook's and open-r1's recipes have beside TRL's options.
KeyTable recipe_keys();

}  // namespace burnish::compat
