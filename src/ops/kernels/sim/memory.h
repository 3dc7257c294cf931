#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Storage.h>

// The simulated device's memory is host memory with another label, counted for as long as it is held.

namespace burnish::sim {

inline const c10::Device label(c10::kPrivateUse1, 0);

c10::Allocator* allocator();

/// The bytes of a host storage as device memory, without a copy. Throws OutOfMemory when they do not fit.
c10::DataPtr adopt(c10::Storage host);

}  // namespace burnish::sim
