#include "ops/weight.h"

#include <utility>

#include "core/error.h"

namespace burnish {

std::vector<int64_t> WeightSpec::shape_for(int64_t count) const {
  if (has_experts_last) return {shape[0], shape[1] / experts, count};
  std::vector<int64_t> part = shape;
  part[0] = shape[0] / experts * count;
  return part;
}

Weight::Weight(WeightSpec spec) : slot_(std::make_shared<Slot>(Slot{.spec = std::move(spec)})) {}

Weight Weight::slice(const ExpertSlice& slice) const {
  const WeightSpec& whole = spec();
  WeightSpec part{whole.name, {whole.shape.begin() + 1, whole.shape.end()}, whole.trained, whole.use};
  part.shape[part.use == WeightUse::transposed_linear ? 1 : 0] = slice.outputs;
  Weight handle(std::move(part));
  handle.slot_->stack = slot_;
  handle.slot_->slice = slice;
  return handle;
}

void Weight::divide_among(int64_t experts, bool are_last) const {
  slot_->spec.experts = experts;
  slot_->spec.has_experts_last = are_last;
}

Matrix Weight::matrix() const {
  if (!slot_) return {};
  const Matrix& value = (slot_->stack ? slot_->stack : slot_)->value;
  if (!value.defined()) require(false, spec().name + " is leased while it is used");
  return slot_->stack ? value.slice(slot_->slice, spec().use == WeightUse::transposed_linear) : value;
}

Tensor Weight::gradient() const {
  if (!trained()) return {};
  const Tensor& gradient = (slot_->stack ? slot_->stack : slot_)->gradient;
  if (!gradient.defined()) require(false, spec().name + " is leased for a backward pass");
  return slot_->stack ? slot_->slice.of(gradient, spec().use == WeightUse::transposed_linear) : gradient;
}

std::pair<Matrix, Tensor> Weight::bind(Matrix value, Tensor gradient) const {
  return {std::exchange(slot_->value, std::move(value)), std::exchange(slot_->gradient, std::move(gradient))};
}

}  // namespace burnish
