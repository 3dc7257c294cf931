#pragma once

#include <cstdint>

#include "ops/tensor.h"

// What the calling thread has asked of the simulated device. These decide a GPU's speed, and need no GPU to be counted.

namespace burnish::sim {

struct Counts {
  /// An ATen op that computes or copies counts as one, and so does each call of the GPU's backend.
  int64_t launches = 0;
  /// How often the host has waited for the device.
  int64_t synchronisations = 0;
  /// The sizes of the tensors that launches have read or written, and of those that went to or from the host.
  int64_t device_bytes = 0;
  int64_t bus_bytes = 0;
};

/// Since the last call.
Counts take_counts();

/// All that happens while the outermost of these lives is one launch, of the tensors that were touched since the last.
class Launch {
 public:
  Launch();
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch();
};

void count_use(const Tensor& x);
/// These two count nothing inside a launch.
void count_synchronisation();
void count_transfer(const Tensor& x);

}  // namespace burnish::sim
