#pragma once

#include <vector>

#include "store/optimizer.h"

// Adafactor (Shazeer and Stern, 2018) as transformers' Trainer sets it up: no momentum, and the schedule's learning
// rate in place of a relative one. A weight of more than two dimensions is a stack of matrices.

namespace burnish::adafactor {

/// The mean squared gradient: of each row and each column of a matrix, and of each element of a vector.
std::vector<StatePart> state_of(const WeightSpec& spec);

/// A shard holds whole rows of a matrix, and whole matrices of a stack.
int64_t granule(const WeightSpec& spec);

/// Sums over shards are taken in fp64, so their order is all but never seen in the result.
void apply(const Shard& shard, const Update& update, double weight_decay);

}  // namespace burnish::adafactor
