#pragma once

#include <span>

#include "store/optimizer.h"

// Muon (Jordan et al., 2024) as torch.optim.Muon has it, with Nesterov momentum. Its steps are scaled to the size of
// AdamW's (Liu et al., 2025), so that one learning rate serves both.

namespace burnish::muon {

/// To a layer's matrices, its stacks of them and its adapters, but not to embeddings, heads, norms or biases.
bool applies_to(const WeightSpec& spec);

/// A shard holds whole matrices of a stack, and any run of a lone one.
int64_t granule(const WeightSpec& spec);

/// The floating-point operations of one update, and the bytes that it takes for a while.
double operations(const WeightSpec& spec);
int64_t scratch_bytes(const WeightSpec& spec);

/// Each matrix is made whole on one rank, so sharding changes no bit. The ranks work on different ones at a time.
void apply(std::span<const Shard* const> shards, const Update& update, double weight_decay);

}  // namespace burnish::muon
