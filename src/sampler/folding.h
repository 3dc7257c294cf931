#pragma once

#include "engine/policy.h"

namespace burnish {

/// Replaces each Gathered weight of a linear layer by a dense one that holds its adapter, until they are let go.
/// Decoding then reads one matrix for each layer and token. Those that there is no memory for stay as they are.
void fold_gathered_weights(Policy& policy);

}  // namespace burnish
