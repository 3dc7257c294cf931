#pragma once

#include <functional>
#include <string>

#include "ops/tensor.h"

// This machine's NVIDIA GPUs. ../cuda has these functions, and absent.cpp has them for a build without CUDA.

namespace burnish::gpu {

class Backend;

struct Description {
  std::string name;
  /// Tells it from all others, whichever of them a process may see.
  std::string id;
  /// 80 for compute capability 8.0.
  int capability = 0;
  int64_t bytes = 0;
  /// Its multiprocessors times their clock, in Hz, and the bytes that its memory can move in a second.
  double cycles = 0;
  double bandwidth = 0;
};

bool is_built();
/// Those that this process can use.
int count();
Description describe(int index);

// The rest needs a GPU.

/// Makes it the one that this process computes on.
void select(int index);
at::Device selected();
/// What is free on it, and what libtorch holds there without using it.
int64_t available_bytes();
/// The most that libtorch has reserved of it for tensors.
int64_t peak_bytes();
/// Waits for all its work, and throws if any failed.
void synchronize();

/// Records the kernels that `work` launches as a CUDA graph, without running them, and returns what launches it. `work`
/// may not wait for the GPU or upload anything. The tensors that it makes are valid until another graph runs.
std::function<void()> capture(const std::function<void()>& work);

/// Page-locked host memory of just this size, and not the next power of two.
Tensor pinned(int64_t count, DType dtype);

const Backend& cuda_backend();

}  // namespace burnish::gpu
