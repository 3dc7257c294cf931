#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace burnish::sim {

/// The simulated device's kernel for any op: the CPU's, run on host aliases of the arguments' memory.
/// Throws Error when the arguments mix devices in a way that CUDA refuses.
void call_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack);

}  // namespace burnish::sim
