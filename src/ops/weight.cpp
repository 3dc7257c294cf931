#include "ops/weight.h"

#include <utility>

#include "core/error.h"

namespace burnish {

Weight::Weight(WeightSpec spec) : slot_(std::make_shared<Slot>(Slot{.spec = std::move(spec)})) {}

Matrix Weight::matrix() const {
  if (!slot_) return {};
  if (!slot_->value.defined()) require(false, spec().name + " is leased while it is used");
  return slot_->value;
}

Tensor Weight::gradient() const {
  if (!trained()) return {};
  if (!slot_->gradient.defined()) require(false, spec().name + " is leased for a backward pass");
  return slot_->gradient;
}

std::pair<Matrix, Tensor> Weight::bind(Matrix value, Tensor gradient) const {
  return {std::exchange(slot_->value, std::move(value)), std::exchange(slot_->gradient, std::move(gradient))};
}

}  // namespace burnish
