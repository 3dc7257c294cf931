#pragma once

#include <cstdint>
#include <functional>

namespace burnish {

/// The cores that this process may use: its affinity mask, capped by OMP_NUM_THREADS and by a container's CPU quota.
int usable_cores();

/// Calls `work(i)` for every i below `count`, on all usable cores. For folders that have no tensors.
/// When calls throw, the exception of the lowest i is rethrown, so that errors do not depend on timing.
void parallel_for_each(int64_t count, const std::function<void(int64_t)>& work);

}  // namespace burnish
