// The only code that nvcc compiles for the GPU, with the kernels of ops/gpu that it instantiates.

#include <algorithm>

#include "ops/cuda/launch.h"

namespace burnish::gpu {
namespace {

constexpr int warp = 32;
constexpr int most_threads = 512;
constexpr int64_t most_blocks = 1 << 16;

/// The threads of a block, which are whole warps.
struct Block {
  using Sum = float;

  __host__ __device__ int64_t member() const { return thread; }
  __host__ __device__ int64_t size() const { return threads; }
  __host__ __device__ float sum(float x) const { return reduce<false>(x); }
  __host__ __device__ float max(float x) const { return reduce<true>(x); }

  template <bool takes_max>
  __host__ __device__ float reduce(float x) const {
#ifdef __CUDA_ARCH__
    const auto join = [](float a, float b) { return takes_max ? fmaxf(a, b) : a + b; };
    for (int distance = warp / 2; distance > 0; distance /= 2) x = join(x, __shfl_xor_sync(0xffffffff, x, distance));
    // Every thread has read the last result before this one is written.
    __syncthreads();
    if (thread % warp == 0) by_warp[thread / warp] = x;
    __syncthreads();
    x = by_warp[0];
    for (int i = 1; i < threads / warp; ++i) x = join(x, by_warp[i]);
#endif
    return x;
  }

  int thread;
  int threads;
  float* by_warp;
};

template <class Kernel>
__global__ void each_index(const Kernel kernel, int64_t count) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) kernel(i);
}

template <class Kernel>
__global__ void __launch_bounds__(most_threads) each_row(const Kernel kernel, int64_t rows) {
  __shared__ float by_warp[most_threads / warp];
  const Block team{static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x), by_warp};
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) kernel(team, row);
}

struct LaunchIndices {
  int64_t count;
  cudaStream_t stream;

  template <class Kernel>
  void operator()(const Kernel& kernel) const {
    constexpr int threads = 256;
    const auto blocks = static_cast<unsigned>(std::min((count + threads - 1) / threads, most_blocks));
    each_index<<<blocks, threads, 0, stream>>>(kernel, count);
  }
};

struct LaunchRows {
  int64_t rows;
  int64_t width;
  cudaStream_t stream;

  template <class Kernel>
  void operator()(const Kernel& kernel) const {
    // About eight elements for each thread.
    const auto threads = static_cast<unsigned>(std::clamp<int64_t>(width / (8 * warp) * warp, warp, most_threads));
    each_row<<<static_cast<unsigned>(std::min(rows, most_blocks)), threads, 0, stream>>>(kernel, rows);
  }
};

}  // namespace

cudaError_t launch(const ElementKernel& kernel, int64_t count, cudaStream_t stream) {
  if (count > 0) std::visit(LaunchIndices{count, stream}, kernel);
  return cudaGetLastError();
}

cudaError_t launch(const RowKernel& kernel, int64_t rows, int64_t width, cudaStream_t stream) {
  if (rows > 0) std::visit(LaunchRows{rows, width, stream}, kernel);
  return cudaGetLastError();
}

}  // namespace burnish::gpu
