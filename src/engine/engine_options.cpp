#include "engine/engine_options.h"

#include <algorithm>

namespace burnish {

void EngineOptions::declare(OptionTable& table) {
  table
      .choice("gradient_checkpointing", recompute,
              {{"auto", Recompute::when_needed}, {"true", Recompute::always}, {"false", Recompute::never}},
              "Keep only each block's input, and run it again in the backward pass. auto does so for as few blocks as "
              "the free memory allows.")
      .alias("activation_checkpointing")
      .or_bare();
  table
      .option("gradient_checkpointing_layers", recomputed_layers,
              "Do that for just this many of each stage's first layers.")
      .at_least(0)
      .at_most(1 << 20);
  table
      .choice("activation_offloading", offload_activations, {{"false", false}, {"true", true}, {"auto", std::nullopt}},
              "Keep the inputs of those blocks on the host. Unless their number is given, that is all blocks. auto "
              "does so if nothing else fits.")
      .or_bare();
  table
      .option("micro_batch_tokens", micro_batch_tokens,
              "The most tokens that a rank runs at once. A longer row runs alone, and through feed-forward layers in "
              "tiles of this many, but no fewer than 128. auto is the fastest that fits.")
      .or_auto()
      .at_least(1)
      .at_most(1 << 30);
}

std::optional<size_t> EngineOptions::recomputed_among(size_t first, size_t end) const {
  // The model's first block is its embedding, and no layer.
  if (recomputed_layers) return std::min<size_t>(*recomputed_layers + (first == 0 ? 1 : 0), end - first);
  if (recomputes_all()) return end - first;
  return recompute == Recompute::never ? std::optional<size_t>(0) : std::nullopt;
}

}  // namespace burnish
