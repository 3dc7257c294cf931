#pragma once

#include <cstdint>

namespace burnish {

/// The bytes of host memory that this process could still take, within a container's limit too.
int64_t available_memory();

}  // namespace burnish
