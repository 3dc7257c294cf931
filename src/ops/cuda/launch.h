#pragma once

#include <cuda_runtime_api.h>

#include "ops/gpu/launch.h"

namespace burnish::gpu {

cudaError_t launch(const ElementKernel& kernel, int64_t count, cudaStream_t stream);
cudaError_t launch(const RowKernel& kernel, int64_t rows, int64_t width, cudaStream_t stream);

}  // namespace burnish::gpu
