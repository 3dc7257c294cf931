#pragma once

#include <functional>
#include <vector>

#include "ops/pass.h"

namespace burnish {

/// A function that treats each token by itself. Its tensors have a row for each, or are undefined. Its results have the
/// shapes and types of its first inputs.
using TokenWise = std::function<std::vector<Tensor>(const Pass&, std::vector<Tensor> inputs)>;

/// Runs it on each of the pass's tiles in turn, so that what it makes on the way exists for one tile at a time. It must
/// be the last op of its block. A graph holds a copy of the function.
///
/// A block whose graph is kept has the memory, and runs it whole. In one that is recomputed, nothing reads the results,
/// so each tile runs only when its gradient is there, and tiles cost no arithmetic.
std::vector<Tensor> in_token_tiles(const Pass& pass, std::vector<Tensor> inputs, size_t results,
                                   const TokenWise& function);

}  // namespace burnish
