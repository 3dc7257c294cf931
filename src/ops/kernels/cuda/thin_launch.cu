// The block of gpu/thin_kernels.h, on tensor cores.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include "ops/kernels/cuda/launch.h"

namespace burnish::gpu {
namespace {

namespace wmma = nvcuda::wmma;

template <class P>
struct TensorWarp {
  using Value = std::conditional_t<std::is_same_v<typename P::Value, c10::Half>, __half, __nv_bfloat16>;
  using Fragment = thin::Fragment<typename P::Value>;
  using Sum = wmma::fragment<wmma::accumulator, thin::side, thin::side, thin::side, float>;

  static constexpr int room_packs = 2 * thin::tile_packs;
  static_assert(room_packs * sizeof(P) >= thin::side * thin::sums_pitch * sizeof(float));

  __device__ P* tile(int which) const { return room + which * thin::tile_packs; }
  __device__ float* sums() const { return reinterpret_cast<float*>(room); }

  __device__ Sum zeros() const {
    Sum sum;
    wmma::fill_fragment(sum, 0.0F);
    return sum;
  }

  template <class Work>
  __device__ void each_lane(const Work& work) const {
    __syncwarp();
    work(static_cast<int>(threadIdx.x % thin::lanes));
    __syncwarp();
  }

  template <class Left, class Right>
  __device__ void multiply_as(Sum& sum, const Fragment& a, const Fragment& b) const {
    wmma::fragment<wmma::matrix_a, thin::side, thin::side, thin::side, Value, Left> left;
    wmma::fragment<wmma::matrix_b, thin::side, thin::side, thin::side, Value, Right> right;
    // Without these marks, nvcc merges the three forms into one whose layouts are not constants, and then fails.
    constexpr int form = std::is_same_v<Left, wmma::col_major> + 2 * std::is_same_v<Right, wmma::col_major>;
    asm volatile("// form %0" : : "n"(form) : "memory");
    wmma::load_matrix_sync(left, reinterpret_cast<const Value*>(a.first), a.pitch);
    wmma::load_matrix_sync(right, reinterpret_cast<const Value*>(b.first), b.pitch);
    wmma::mma_sync(sum, left, right, sum);
    asm volatile("// end of form %0" : : "n"(form) : "memory");
  }

  /// No product has two transposed factors.
  __device__ void multiply(Sum& sum, const Fragment& a, const Fragment& b) const {
    if (a.transposed) return multiply_as<wmma::col_major, wmma::row_major>(sum, a, b);
    if (b.transposed) return multiply_as<wmma::row_major, wmma::col_major>(sum, a, b);
    multiply_as<wmma::row_major, wmma::row_major>(sum, a, b);
  }

  __device__ void store(const Sum& sum, int offset, int pitch) const {
    __syncwarp();
    wmma::store_matrix_sync(sums() + offset, sum, pitch, wmma::mem_row_major);
  }

  int index;
  P* room;
};

template <class P>
struct TensorBlock {
  using Warp = TensorWarp<P>;

  __device__ Warp warp(int index) const { return {index, room + index * Warp::room_packs}; }
  __device__ const float* sums_of(int index) const { return warp(index).sums(); }

  template <class Work>
  __device__ void each_warp(const Work& work) const {
    Warp own = warp(static_cast<int>(threadIdx.x / thin::lanes));
    work(own);
    __syncthreads();
  }

  template <class Work>
  __device__ void each_thread(const Work& work) const {
    work(static_cast<int>(threadIdx.x));
  }

  P* room;
};

template <class P>
__device__ void run_block(const ThinProducts& kernel) {
  // A fragment must start at a multiple of 32 bytes.
  alignas(32) __shared__ uint4 room[thin::warps * TensorWarp<P>::room_packs];
  kernel(P(), TensorBlock<P>{reinterpret_cast<P*>(room)}, blockIdx.x);
}

template <class P>
__global__ void __launch_bounds__(thin::warps* thin::lanes, 2) each_block(const __grid_constant__ ThinProducts kernel) {
#if __CUDA_ARCH__ < 800
  // Older tensor cores have no bfloat16.
  if constexpr (std::is_same_v<typename P::Value, c10::Half>)
#endif
    run_block<P>(kernel);
}

}  // namespace

cudaError_t launch(const ThinProducts& kernel, Element element, uint32_t blocks, cudaStream_t stream) {
  const auto start =
      element == Element::f16 ? each_block<Pack<c10::Half, full_pack>> : each_block<Pack<c10::BFloat16, full_pack>>;
  start<<<blocks, thin::warps * thin::lanes, 0, stream>>>(kernel);
  return cudaGetLastError();
}

}  // namespace burnish::gpu
