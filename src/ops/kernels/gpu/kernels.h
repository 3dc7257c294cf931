#pragma once

#include <memory>

#include "ops/kernels/kernels.h"

namespace burnish::gpu {

class Backend;

/// The most elements of experts' matrices that are dequantised at once.
constexpr int64_t bundle_elements = int64_t{1} << 27;

/// For activations of any float type, in the memory that the backend reaches.
std::shared_ptr<const Kernels> kernels_for(const Backend& backend);

}  // namespace burnish::gpu
