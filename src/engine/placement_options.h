#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/options.h"
#include "store/placement.h"

namespace burnish {

/// How a job is spread over ranks and memories. These change time, memory and rounding, and never the result.
/// One that is unset is chosen to fit.
struct PlacementOptions {
  std::optional<int> zero_stage;
  std::optional<bool> offload_params;
  std::optional<bool> offload_optimizer;
  std::optional<int64_t> pipeline_stages;
  std::optional<int64_t> context_parallel_size;
  std::optional<int64_t> expert_parallel_size;
  /// In bytes per second.
  std::optional<double> interconnect;
  std::string device_map;
  std::optional<int64_t> device_memory;
  std::optional<int64_t> host_memory;

  void declare(OptionTable& table, bool trains = true);

  /// The pipeline stages of a model with this many layers. Throws InputError unless the ranks divide into them.
  [[nodiscard]] int stages(int ranks, int64_t layers) const;
  /// Their sizes where they are given, and else 1. Throws InputError unless they divide the ranks of a stage.
  [[nodiscard]] Mesh named_mesh(int ranks, int stage_count) const;
};

/// The sizes of group into which so many ranks divide, from 1 up to the `most`.
std::vector<int> divisors_of(int count, int64_t most);

}  // namespace burnish
