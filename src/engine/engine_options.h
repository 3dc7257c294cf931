#pragma once

#include <optional>

#include "core/options.h"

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

}  // namespace burnish
