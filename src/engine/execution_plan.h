#pragma once

#include <optional>
#include <string>

#include "engine/engine_options.h"
#include "engine/runtime.h"
#include "store/placement.h"

namespace burnish {

/// Where a job's tensors will be and how its batches are cut, decided before any weight is read.
struct ExecutionPlan {
  Placement placement;
  /// What the simulated device runs out at.
  std::optional<int64_t> device_capacity;
  /// What a walk may take of this rank's device.
  int64_t free_bytes = 0;
  EngineOptions engine;
  /// For what an engine has to say when the forecast fails.
  Warn warn = [](const std::string&) {};
};

}  // namespace burnish
