#include "ops/gpu/device.h"

#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <fmt/format.h>

namespace burnish::gpu {
namespace {

auto statistics() { return c10::cuda::CUDACachingAllocator::getDeviceStats(c10::cuda::current_device()); }

}  // namespace

bool is_built() { return true; }

int count() {
  // libtorch would warn of a missing driver, which a job on the CPU does not need.
  static const int found = [] {
    int devices = 0;
    return cudaGetDeviceCount(&devices) == cudaSuccess ? devices : 0;
  }();
  return found;
}

Description describe(int index) {
  cudaDeviceProp found{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&found, index));
  std::string id;
  for (const char byte : found.uuid.bytes) id += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return {found.name, id, 10 * found.major + found.minor, static_cast<int64_t>(found.totalGlobalMem)};
}

void select(int index) {
  c10::cuda::set_device(static_cast<c10::DeviceIndex>(index));
  // A first product makes the context and cuBLAS's workspace, so that what is free afterwards is free for tensors.
  const Tensor x = at::ones({8, 8}, selected());
  std::ignore = x.mm(x);
  synchronize();
}

at::Device selected() { return {at::kCUDA, c10::cuda::current_device()}; }

int64_t available_bytes() {
  size_t free = 0;
  size_t total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  const auto held = statistics();
  return static_cast<int64_t>(free) + held.reserved_bytes[0].current - held.allocated_bytes[0].current;
}

int64_t peak_bytes() { return statistics().allocated_bytes[0].peak; }

void synchronize() { c10::cuda::device_synchronize(); }

Tensor pinned(int64_t count, DType dtype) {
  // libtorch's own pinned memory comes in powers of two, which would waste a third of an offloaded model's.
  void* memory = nullptr;
  if (cudaHostAlloc(&memory, count * c10::elementSize(dtype), cudaHostAllocDefault) != cudaSuccess) {
    // Pageable memory is slower, and as right.
    std::ignore = cudaGetLastError();
    return at::empty({count}, dtype);
  }
  return at::from_blob(
      memory, {count}, [](void* freed) { std::ignore = cudaFreeHost(freed); }, at::TensorOptions(dtype));
}

}  // namespace burnish::gpu
