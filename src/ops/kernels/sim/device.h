#pragma once

#include <cstdint>
#include <optional>

#include "ops/tensor.h"

// The simulated device: an accelerator over host memory, on which a placement mistake fails as it would on CUDA.
//
// Every ATen op on dense tensors runs on it and gives the CPU's bits. An op that mixes its tensors with the host's
// throws Error, unless it is a copy or only reads a zero-dimensional host tensor. The bytes of its tensors are counted;
// a kernel's scratch space is not. streams.h says which missing waits it finds.

namespace burnish::sim {

/// Registers it with libtorch on first use; until then the process has no trace of it. Backward passes that the
/// calling thread starts from now on run on that thread.
at::Device device();

/// An allocation that would take the bytes in use beyond this throws OutOfMemory. Unlimited at first.
void set_capacity(std::optional<int64_t> bytes);

int64_t bytes_in_use();

/// The most bytes in use since the last `reset_peak`.
int64_t peak_bytes();
void reset_peak();

}  // namespace burnish::sim
