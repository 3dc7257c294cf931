#pragma once

#include <cuda_runtime_api.h>

#include "ops/kernels/gpu/launch.h"

namespace burnish::gpu {

/// As Backend::for_each, for_rows and for_tiles, for counts that are not 0.
cudaError_t launch(const ElementKernel& kernel, Format format, uint32_t packs, cudaStream_t stream);
cudaError_t launch(const RowKernel& kernel, Format format, uint32_t rows, int packs, cudaStream_t stream);
cudaError_t launch(const ThinProducts& kernel, Element element, uint32_t blocks, cudaStream_t stream);

}  // namespace burnish::gpu
