#pragma once

#include <memory>

#include "ops/kernels/kernels.h"

namespace burnish::gpu {

class Backend;

/// For activations of any float type, in the memory that the backend reaches.
std::shared_ptr<const Kernels> kernels_for(const Backend& backend);

}  // namespace burnish::gpu
