#pragma once

#include <optional>
#include <string>

#include "engine/engine_options.h"
#include "plan/forecast.h"

namespace burnish {

/// The ranks that a job has, with what each can hold and do.
struct Cluster {
  Ranks ranks;
  Budget budget;
  Hardware hardware;
};

/// A choice of layout, with the memory and time that it is expected to take.
struct Plan : ExecutionPlan {
  Forecast forecast;

  /// "4 ranks on cpu, 2 pipeline stages by 2 replicas, ZeRO stage 3".
  [[nodiscard]] std::string describe() const;
};

/// Fills in the options that are unset with the fastest choice that fits with headroom, or else with the smallest.
/// Every rank comes to the same one. Its mesh has yet to be connected.
Plan choose_plan(const JobProfile& profile, const Cluster& cluster);

/// Whether any such choice fits at all.
bool can_fit(const JobProfile& profile, const Cluster& cluster);

}  // namespace burnish
