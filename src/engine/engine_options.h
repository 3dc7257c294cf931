#pragma once

#include <optional>

#include "core/options.h"
#include "engine/runtime.h"
#include "store/placement.h"

namespace burnish {

/// These change time, memory and rounding, and never the result.
struct EngineOptions {
  enum class Recompute { when_needed, always, never };

  Recompute recompute = Recompute::when_needed;
  std::optional<int64_t> recomputed_layers;
  /// Unset, it is done only when the job does not fit otherwise.
  std::optional<bool> offload_activations;
  /// A plan fills it in when it is unset.
  std::optional<int64_t> micro_batch_tokens;

  void declare(OptionTable& table);

  [[nodiscard]] bool offloads() const { return offload_activations.value_or(false); }
  [[nodiscard]] bool recomputes_all() const {
    return !recomputed_layers && (recompute == Recompute::always || offloads());
  }
  /// How many of the blocks from `first` to `end` run twice, counted from the first; none when memory decides.
  [[nodiscard]] std::optional<size_t> recomputed_among(size_t first, size_t end) const;
};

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
