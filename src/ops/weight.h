#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/tensor.h"

namespace burnish {

/// One logical tensor of a model, whatever its placement.
struct WeightSpec {
  std::string name;
  std::vector<int64_t> shape;
  bool trained = false;
};

/// A handle to a weight. Blocks and graphs hold handles, never tensors: a handle has a value only while the weight
/// store leases one to it, so ending the lease really frees the memory. Copies are the same handle.
class Weight {
 public:
  /// No weight, as for a layer without a bias.
  Weight() = default;
  explicit Weight(WeightSpec spec);

  explicit operator bool() const { return slot_ != nullptr; }
  bool operator==(const Weight&) const = default;

  [[nodiscard]] const WeightSpec& spec() const { return slot_->spec; }
  [[nodiscard]] bool trained() const { return slot_ && slot_->spec.trained; }

  /// The leased value, which may be narrower than the arithmetic; undefined for no weight.
  /// Do not keep it past the op that asked for it.
  [[nodiscard]] Tensor value() const;
  /// The fp32 tensor to which backward passes add; undefined when the weight is not trained.
  [[nodiscard]] Tensor gradient() const;

  /// For the store, at the start and the end of a lease.
  void bind(Tensor value, Tensor gradient) const;
  void unbind() const { bind({}, {}); }

 private:
  struct Slot {
    WeightSpec spec;
    Tensor value;
    Tensor gradient;
  };
  std::shared_ptr<Slot> slot_;
};

}  // namespace burnish
