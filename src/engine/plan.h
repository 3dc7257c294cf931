#pragma once

#include <optional>
#include <string>

#include "engine/forecast.h"

namespace burnish {

/// The ranks that a job has, with what each can hold and do.
struct Cluster {
  Ranks ranks;
  Budget budget;
  Hardware hardware;
};

/// Where a job's tensors will be, decided before any is read.
struct Plan {
  Placement placement;
  /// What the simulated device runs out at.
  std::optional<int64_t> device_capacity;
  /// What a walk may take of this rank's device.
  int64_t free_bytes = 0;
  EngineOptions engine;
  Forecast forecast;
  /// For what an engine has to say when the forecast fails.
  Warn warn = [](const std::string&) {};

  /// "4 ranks on cpu, 2 pipeline stages by 2 replicas, ZeRO stage 3".
  [[nodiscard]] std::string describe() const;
};

/// Fills in the options that are unset with the fastest choice that fits with headroom, or else with the smallest.
/// Every rank comes to the same one.
Plan choose_plan(const Demand& demand, const Cluster& cluster);

/// Whether any such choice fits at all.
bool can_fit(const Demand& demand, const Cluster& cluster);

}  // namespace burnish
