#pragma once

#include <optional>

#include "core/options.h"

namespace burnish {

/// These change time, memory and rounding, and never the result.
struct EngineOptions {
  enum class Recompute { when_needed, always, never };

  Recompute recompute = Recompute::when_needed;
  std::optional<int64_t> recomputed_layers;
  bool offload_activations = false;
  int64_t micro_batch_tokens = 1024;

  void declare(OptionTable& table);

  /// How many of the blocks from `first` to `end` run twice, counted from the first; none when memory decides.
  [[nodiscard]] std::optional<size_t> recomputed_among(size_t first, size_t end) const;
};

}  // namespace burnish
