#include "ops/kernels/gpu/device.h"

#include <cstdlib>

#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda.h>
#include <fmt/format.h>

namespace burnish::gpu {
namespace {

auto statistics() { return c10::cuda::CUDACachingAllocator::getDeviceStats(c10::cuda::current_device()); }

int attribute(cudaDeviceAttr name, int index) {
  int value = 0;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&value, name, index));
  return value;
}

int64_t unreserved_bytes() {
  size_t free = 0;
  size_t total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  return static_cast<int64_t>(free);
}

/// A plan may fill nearly all memory, which then must not be lost between blocks of other sizes.
void use_expandable_segments(int index) {
  if (std::getenv("PYTORCH_ALLOC_CONF") != nullptr || std::getenv("PYTORCH_CUDA_ALLOC_CONF") != nullptr) return;
  // The runtime passes on the driver's attributes, but has no name for this one.
  const auto can_map = static_cast<cudaDeviceAttr>(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
  if (attribute(can_map, index) != 0) c10::CachingAllocator::setAllocatorSettings("expandable_segments:True");
}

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
  return {.name = found.name,
          .id = id,
          .capability = 10 * found.major + found.minor,
          .bytes = static_cast<int64_t>(found.totalGlobalMem),
          .cycles = 1e3 * attribute(cudaDevAttrClockRate, index) * found.multiProcessorCount,
          // Data moves on both edges of the clock.
          .bandwidth = 2e3 * attribute(cudaDevAttrMemoryClockRate, index) * found.memoryBusWidth / 8};
}

void select(int index) {
  use_expandable_segments(index);
  c10::cuda::set_device(static_cast<c10::DeviceIndex>(index));
  // A first product makes the context and cuBLAS's workspace, so that what is free afterwards is free for tensors.
  const Tensor x = at::ones({8, 8}, selected());
  std::ignore = x.mm(x);
  synchronize();
}

at::Device selected() { return {at::kCUDA, c10::cuda::current_device()}; }

int64_t available_bytes() {
  const auto held = statistics();
  return unreserved_bytes() + held.reserved_bytes[0].current - held.allocated_bytes[0].current;
}

int64_t peak_bytes() { return statistics().reserved_bytes[0].peak; }

void synchronize() { c10::cuda::device_synchronize(); }

std::function<void()> capture(const std::function<void()>& work) {
  // All graphs share the first one's pool of memory, which lasts as long as that graph does.
  static auto& first = *new std::shared_ptr<at::cuda::CUDAGraph>;
  static const c10::cuda::CUDAStream stream = c10::cuda::getStreamFromPool();
  synchronize();
  // The pool cannot take what libtorch has cached, nor can that be given back while a graph is recorded.
  if (unreserved_bytes() < int64_t{2} << 30) c10::cuda::CUDACachingAllocator::emptyCache();
  const c10::cuda::CUDAStreamGuard guard(stream);
  // This makes cuBLAS's workspace for the stream.
  at::cuda::getCurrentCUDABlasHandle();
  auto graph = std::make_shared<at::cuda::CUDAGraph>();
  graph->capture_begin(first ? first->pool() : c10::MempoolId_t(), cudaStreamCaptureModeThreadLocal);
  try {
    work();
  } catch (...) {
    // Until its recording has ended, the stream would take no other work.
    graph->capture_end();
    throw;
  }
  graph->capture_end();
  if (!first) first = graph;
  return [graph] { graph->replay(); };
}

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
