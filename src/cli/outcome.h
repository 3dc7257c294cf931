#pragma once

#include <functional>

#include "comm/ending.h"
#include "report/console.h"

namespace burnish {

/// Does the work, and turns whatever it throws into a message and an exit status.
Ending attempt(const std::function<void()>& work);

/// Shows the message, if there is one, and returns the exit status.
int tell(const Ending& ending, Console& console);

}  // namespace burnish
