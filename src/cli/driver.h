#pragma once

#include <optional>

#include "train/command.h"

namespace burnish {

/// The Python package, if the environment says that it started this process or its launcher. Call it once.
std::optional<Driver> take_driver();

/// Has SIGTERM sent to this process when that driver goes, so that a job which nobody waits for saves and ends.
void stop_when_driver_goes();

}  // namespace burnish
