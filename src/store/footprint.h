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
  /// What a lease adds to the value: scales that are kept quantised in turn.
  int64_t expanded = 0;
  /// The products of an update, in floating-point operations, and the most that one of them takes for a while.
  double update_operations = 0;
  int64_t update_scratch = 0;

  /// `source` is null for a new weight.
  static WeightBytes of(const WeightSpec& spec, const WeightSource* source, DType dtype,
                        const Quantization& quantization, const Optimizer& optimizer);

  /// Of a weight that has parts for `spec.experts`, those of so many.
  [[nodiscard]] WeightBytes of_experts(const WeightSpec& spec, int64_t count) const;

  WeightBytes& operator+=(const WeightBytes& other);
};

/// Those of the weights that all peers have, and of a rank's share of the experts, which have a placement of their own.
struct PlacedBytes {
  WeightBytes common;
  WeightBytes experts;

  [[nodiscard]] WeightBytes total() const { return WeightBytes(common) += experts; }
  PlacedBytes& operator+=(const PlacedBytes& other) {
    common += other.common;
    experts += other.experts;
    return *this;
  }
};

/// The bytes in one memory of a rank, by what they are for.
struct Parts {
  double weights = 0;
  double gradients = 0;
  /// With the masters.
  double optimizer = 0;
  double activations = 0;
  double kv_cache = 0;
  /// Leases, the scratch space of kernels, and the process itself.
  double buffers = 0;

  [[nodiscard]] double total() const { return weights + gradients + optimizer + activations + kv_cache + buffers; }
  Parts& operator+=(const Parts& other);
};

/// When blocks run on the CPU, that is the device.
struct Footprint {
  Parts device;
  Parts host;

  Footprint& operator+=(const Footprint& other);
  friend Footprint operator+(Footprint left, const Footprint& right) { return left += right; }
};

/// What the store keeps of these weights once training is under way.
Footprint resident_bytes(const WeightBytes& weights, DType dtype, const Placement& placement);

/// What a LeaseSchedule adds to that during a lease, with the next one's values arriving. In a backward pass, `before`
/// is the block whose gradients are still leaving.
Footprint leased_bytes(const WeightBytes& block, const WeightBytes& next, const WeightBytes* before,
                       const Placement& placement);

}  // namespace burnish
