#pragma once

#include <vector>

#include "compat/key_table.h"

namespace burnish::compat {

/// The options of TRL and transformers that all methods take, and that Burnish has no field for.
KeyTable trl_keys();

/// Takes the key "env" of TRL's config files out of the settings, and puts its variables into the environment. It is
/// no option, since it may hold secrets and options are saved.
void take_environment(std::vector<Setting>& settings);

}  // namespace burnish::compat
