#pragma once

#include <optional>
#include <string>

#include "comm/world.h"
#include "engine/demand.h"
#include "engine/placement_options.h"
#include "store/placement.h"

namespace burnish {

/// The ranks of a world, in this many pipeline stages. All must call it.
Ranks arrange_ranks(const World& world, int stages);

/// Where a job's tensors will be, decided before any is read.
struct Plan {
  Placement placement;
  /// What the simulated device runs out at.
  std::optional<int64_t> device_capacity;
  /// What is left on this rank's device for the graphs and inputs that it keeps.
  int64_t free_bytes = 0;
  /// By how much the fullest rank is expected to exceed its budget.
  int64_t excess = 0;

  /// "4 ranks on cpu, 2 pipeline stages by 2 replicas, ZeRO stage 3".
  [[nodiscard]] std::string describe() const;
};

/// The memory that each rank can count on.
struct Budget {
  int64_t device = 0;
  int64_t host = 0;

  /// The least that any rank has. All must call it.
  static Budget agree(const PlacementOptions& options, at::Device device, const World& world);
};

/// Fills in the options that are unset with the fastest choice that fits, or else the smallest. Every rank comes to
/// the same one. Throws InputError when not even the weights fit a budget that the user gave.
Plan choose_plan(const PlacementOptions& options, const Demand& demand, const Ranks& ranks, const Budget& budget);

}  // namespace burnish
