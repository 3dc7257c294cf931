#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/options.h"

namespace burnish {

/// How a job is spread over ranks and memories. These change time, memory and rounding, and never the result.
/// One that is unset is chosen to fit.
struct PlacementOptions {
  std::optional<int> zero_stage;
  std::optional<bool> offload_params;
  std::optional<bool> offload_optimizer;
  std::optional<int64_t> pipeline_stages;
  std::string device_map;
  std::optional<int64_t> device_memory;
  std::optional<int64_t> host_memory;

  void declare(OptionTable& table, bool trains = true);

  /// The pipeline stages of a model with this many layers. Throws InputError unless the ranks divide into them.
  [[nodiscard]] int stages(int ranks, int64_t layers) const;
};

}  // namespace burnish
