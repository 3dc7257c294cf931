// Starts the element kernels and the row kernels of ops/kernels/gpu, which nvcc compiles for the GPU here.

#include <algorithm>

#include "ops/kernels/cuda/launch.h"

namespace burnish::gpu {
namespace {

constexpr int warp = 32;
constexpr int usual_threads = 128;
/// A block of 512 leaves each thread 128 registers, which is too few for a norm's backward pass.
template <class Kernel>
constexpr int most_threads = Kernel::rows == Rows::wide ? 512 : 256;

/// With 0, ptxas trades registers for more blocks. That suits rows that are held, and makes some others spill.
template <class Kernel>
constexpr int least_blocks = Kernel::rows == Rows::held ? 0 : 1;

/// Neighbouring threads of one warp, which need no shared memory and no barrier.
template <int lanes>
struct Lanes {
  using Sum = float;
  static constexpr int held = 1;

  __host__ __device__ int member() const { return thread % lanes; }
  __host__ __device__ int size() const { return lanes; }
  __host__ __device__ float sum(float x) const { return reduce<false>(x); }
  __host__ __device__ float max(float x) const { return reduce<true>(x); }

  template <bool takes_max>
  __host__ __device__ float reduce(float x) const {
#ifdef __CUDA_ARCH__
    const unsigned members = (0xffffffffU >> (warp - lanes)) << (thread % warp / lanes * lanes);
    BURNISH_UNROLL
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      const float other = __shfl_xor_sync(members, x, distance);
      x = takes_max ? fmaxf(x, other) : x + other;
    }
#endif
    return x;
  }

  int thread;
};

/// The threads of a block, which are whole warps.
struct Block {
  using Sum = float;

  __host__ __device__ int member() const { return thread; }
  __host__ __device__ int size() const { return threads; }
  __host__ __device__ float sum(float x) const { return reduce<false>(x); }
  __host__ __device__ float max(float x) const { return reduce<true>(x); }

  template <bool takes_max>
  __host__ __device__ float reduce(float x) const {
#ifdef __CUDA_ARCH__
    const Lanes<warp> lanes{thread};
    x = lanes.reduce<takes_max>(x);
    // Every thread has read the last result before this one is written.
    __syncthreads();
    if (lanes.member() == 0) by_warp[thread / warp] = x;
    __syncthreads();
    x = lanes.reduce<takes_max>(lanes.member() < threads / warp ? by_warp[lanes.member()] : takes_max ? -INFINITY : 0);
#endif
    return x;
  }

  int thread;
  int threads;
  float* by_warp;
};

template <class Kernel, class P>
__global__ void each_pack(const Kernel kernel, uint32_t packs) {
  if (const uint32_t i = blockIdx.x * usual_threads + threadIdx.x; i < packs) kernel(P(), i);
}

template <class Kernel, class P, int lanes>
__global__ void __launch_bounds__(usual_threads, least_blocks<Kernel>)
    each_short_row(const __grid_constant__ Kernel kernel, uint32_t rows) {
  const uint32_t row = blockIdx.x * (usual_threads / lanes) + threadIdx.x / lanes;
  if (row < rows) kernel(P(), Lanes<lanes>{static_cast<int>(threadIdx.x)}, row);
}

template <class Kernel, class P>
__global__ void __launch_bounds__(most_threads<Kernel>, 1) each_long_row(const __grid_constant__ Kernel kernel) {
  __shared__ float by_warp[most_threads<Kernel> / warp];
  kernel(P(), Block{static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x), by_warp}, blockIdx.x);
}

uint32_t ceil_div(uint32_t count, uint32_t each) { return (count + each - 1) / each; }

template <class Kernel>
struct LaunchPacks {
  const Kernel& kernel;
  uint32_t packs;
  cudaStream_t stream;

  template <class P>
  void operator()(P /*type*/) const {
    each_pack<Kernel, P><<<ceil_div(packs, usual_threads), usual_threads, 0, stream>>>(kernel, packs);
  }
};

template <class Kernel>
struct LaunchRows {
  const Kernel& kernel;
  uint32_t rows;
  int packs;
  cudaStream_t stream;

  template <class P>
  void operator()(P /*type*/) const {
    if constexpr (Kernel::rows == Rows::held) {
      // Arrays without full packs are rare, and get no kernels for speed alone.
      if constexpr (P::size > 1 && Kernel::depth == 1) {
        if (packs <= 8) return on_lanes<P, 8>();
        if (packs <= 16) return on_lanes<P, 16>();
      }
      on_lanes<P, warp>();
    } else {
      if constexpr (Kernel::rows == Rows::any_width) {
        if (packs <= 8 * loads_in_flight) return on_lanes<P, 8>();
        // Blocks cannot be started as fast as memory could serve such rows.
        if (packs <= 2 * warp * loads_in_flight && rows >= 4096) return on_lanes<P, warp>();
      }
      // A few rows, as in decoding, are done soonest with a thread for each pack.
      const int each = rows < 512 ? 1 : loads_in_flight;
      const uint32_t threads = std::min<uint32_t>(ceil_div(packs, each * warp) * warp, most_threads<Kernel>);
      each_long_row<Kernel, P><<<rows, threads, 0, stream>>>(kernel);
    }
  }

  template <class P, int lanes>
  void on_lanes() const {
    each_short_row<Kernel, P, lanes><<<ceil_div(rows, usual_threads / lanes), usual_threads, 0, stream>>>(kernel, rows);
  }
};

}  // namespace

cudaError_t launch(const ElementKernel& kernel, Format format, uint32_t packs, cudaStream_t stream) {
  std::visit([&]<class Kernel>(const Kernel& one) { with_pack(format, LaunchPacks<Kernel>{one, packs, stream}); },
             kernel);
  return cudaGetLastError();
}

cudaError_t launch(const RowKernel& kernel, Format format, uint32_t rows, int packs, cudaStream_t stream) {
  std::visit([&]<class Kernel>(const Kernel& one) { with_pack(format, LaunchRows<Kernel>{one, rows, packs, stream}); },
             kernel);
  return cudaGetLastError();
}

}  // namespace burnish::gpu
