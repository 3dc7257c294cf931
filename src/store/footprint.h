#pragma once

#include "store/optimizer.h"
#include "store/placement.h"
#include "store/weight_source.h"

namespace burnish {

/// The sizes of weights' tensors as wholes, in bytes, known before any is read.
struct WeightBytes {
  int64_t value = 0;
  int64_t gradient = 0;
  int64_t state = 0;

  /// `source` is null for a new weight.
  static WeightBytes of(const WeightSpec& spec, const WeightSource* source, DType dtype,
                        const Quantization& quantization, const Optimizer& optimizer);

  WeightBytes& operator+=(const WeightBytes& other);
};

/// Bytes on one rank. When blocks run on the CPU, the two are the same memory.
struct Footprint {
  int64_t device = 0;
  int64_t host = 0;
};

/// What the store keeps of these weights once training is under way.
Footprint resident_bytes(const WeightBytes& weights, DType dtype, const Placement& placement);

/// What leases of blocks of this size add to that on the device.
int64_t leased_bytes(const WeightBytes& block, const Placement& placement);

}  // namespace burnish
