#pragma once

#include <cstdint>
#include <functional>

namespace burnish {

/// How many cores this process may keep busy: capped by its affinity mask, by OMP_NUM_THREADS, by a container's CPU
/// quota, and by `limit_cores`.
int usable_cores();

/// For a process that shares its cores with others.
void limit_cores(int most);

/// Calls `work(i)` for every i below `count`, on all usable cores. For folders that have no tensors.
/// When calls throw, the exception of the lowest i is rethrown, so that errors do not depend on timing.
void parallel_for_each(int64_t count, const std::function<void(int64_t)>& work);

}  // namespace burnish
