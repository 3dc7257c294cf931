#pragma once

#include <optional>
#include <string>

#include "comm/world.h"
#include "engine/blueprint.h"
#include "engine/placement_options.h"
#include "engine/runtime.h"
#include "store/optimizer.h"
#include "store/placement.h"

namespace burnish {

/// The ranks of a world, in this many pipeline stages. All must call it.
Ranks arrange_ranks(const World& world, int stages);

/// Where a job's tensors will be, decided before any is read.
struct Plan {
  Placement placement;
  /// What the simulated device runs out at.
  std::optional<int64_t> device_capacity;
  /// What is left on this rank's device for activations.
  int64_t free_bytes = 0;

  /// "4 ranks on the CPU: 2 pipeline stages by 2 replicas, ZeRO stage 3".
  [[nodiscard]] std::string describe() const;
};

/// The memory that each rank can count on.
struct Budget {
  int64_t device = 0;
  int64_t host = 0;

  /// The least that any rank has. All must call it.
  static Budget agree(const PlacementOptions& options, at::Device device, const World& world);
};

/// What a plan must make room for.
struct Demand {
  const Blueprint& blueprint;
  const RuntimeOptions& runtime;
  const Optimizer& optimizer;
  /// Of the largest micro-batch.
  int64_t tokens = 0;
};

/// Fills in the options that are unset with the fastest choice that fits, or else the smallest. Every rank comes to
/// the same one. Throws InputError when not even the weights fit a budget that the user gave.
Plan choose_plan(const PlacementOptions& options, const Demand& demand, const Ranks& ranks, const Budget& budget);

}  // namespace burnish
