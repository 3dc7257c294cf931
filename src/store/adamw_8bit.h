#pragma once

#include <vector>

#include "store/optimizer.h"

// AdamW with its two moments in 8 bits (Dettmers et al., 2022), in the blocks and levels of bitsandbytes.

namespace burnish::adamw_8bit {

/// Whether this weight's moments are quantised. Those of small tensors and of embedding tables stay in fp32.
bool applies_to(const WeightSpec& spec);

/// For each moment, a code for each element and a scale for each block of them.
std::vector<StatePart> state_of(const WeightSpec& spec);

/// Expands the moments, runs the kernels' AdamW, and quantises them again, so the weight moves by the unrounded ones.
/// A block depends on nothing outside itself. With the CPU's kernels it is one pass over memory.
void apply(const Kernels& kernels, const Shard& shard, const AdamWStep& step);

}  // namespace burnish::adamw_8bit
