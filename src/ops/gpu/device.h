#pragma once

#include <string>

#include "ops/tensor.h"

// This machine's NVIDIA GPUs. ops/cuda has these functions, and absent.cpp has them for a build without CUDA.

namespace burnish::gpu {

class Backend;

struct Description {
  std::string name;
  /// Tells it from all others, whichever of them a process may see.
  std::string id;
  /// 80 for compute capability 8.0.
  int capability = 0;
  int64_t bytes = 0;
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
/// The most that tensors have taken of it.
int64_t peak_bytes();
/// Waits for all its work, and throws if any failed.
void synchronize();

/// Page-locked host memory of just this size, and not the next power of two.
Tensor pinned(int64_t count, DType dtype);

const Backend& cuda_backend();

}  // namespace burnish::gpu
