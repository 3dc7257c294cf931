#pragma once

#include "comm/world.h"
#include "engine/placement_options.h"
#include "plan/hardware.h"

namespace burnish {

/// The bytes that each rank can count on. On cpu and sim, the device's tensors count against both.
struct Budget {
  double device = 0;
  double host = 0;
  /// What of the host's goes to the program itself, its tokenizer and its rows.
  double process = 0;
  /// The same for a GPU's context and workspaces, where that is not already taken off.
  double context = 0;

  /// The least that any rank has. All must call it.
  static Budget agree(const PlacementOptions& options, at::Device device, const World& world);
  /// For this many ranks on a machine like this one, whose rows take this many bytes more than they do here.
  static Budget assumed(const PlacementOptions& options, at::Device device, int ranks, double unread_bytes);
  /// The same for a machine with a GPU of that model for each.
  static Budget assumed(const PlacementOptions& options, const GpuModel& gpu, int ranks, double unread_bytes);
};

/// What a machine that is not here is taken to have for each GPU.
constexpr int64_t assumed_host_bytes = int64_t{128} << 30;

}  // namespace burnish
