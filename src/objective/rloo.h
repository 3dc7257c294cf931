#pragma once

#include "objective/clipping.h"
#include "objective/group_batch.h"
#include "ops/loss.h"

namespace burnish {

/// RLOO's loss (Ahmadian et al., 2024): a whole completion is one action, with one clipped ratio.
Objective rloo_loss(const Clipping& clipping, const GroupBatch& batch);

}  // namespace burnish
