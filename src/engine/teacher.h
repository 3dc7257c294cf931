#pragma once

#include <functional>

#include "engine/replica_batch.h"
#include "engine/walk.h"

namespace burnish {

/// Calls `walk` with the student's `passes`, each with a Lesson from the teacher. All ranks must call it. Returns false
/// when memory ran out.
///
/// The teacher first runs the same micro-batches up to its head, and only its hidden states stay, on the host. Its head
/// is then leased for all of the walk, and gives the logits of one tile at a time.
[[nodiscard]] bool walk_with_teacher(Policy& teacher, double beta, Batch batch, const ReplicaBatch& own,
                                     const Passes& passes, const std::function<bool(const Passes&)>& walk);

}  // namespace burnish
