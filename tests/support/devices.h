#pragma once

#include <string>
#include <vector>

#include "ops/kernels/gpu/device.h"

namespace burnish::testing {

/// The names of the devices that can run a GPU's kernels here.
inline std::vector<std::string> accelerators() {
  return gpu::count() > 0 ? std::vector<std::string>{"sim", "cuda"} : std::vector<std::string>{"sim"};
}

}  // namespace burnish::testing
