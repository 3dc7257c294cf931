#include "store/footprint.h"

namespace burnish {

WeightBytes WeightBytes::of(const WeightSpec& spec, const WeightSource* source, DType dtype,
                            const Quantization& quantization, const Optimizer& optimizer) {
  const auto bytes = [](const std::vector<int64_t>& shape, DType type) {
    return c10::multiply_integers(shape) * static_cast<int64_t>(c10::elementSize(type));
  };
  if (spec.trained) {
    WeightBytes sizes{.value = bytes(spec.shape, dtype), .gradient = bytes(spec.shape, at::kFloat)};
    for (const StatePart& part : optimizer.state_of(spec)) sizes.state += bytes(part.shape, part.dtype);
    return sizes;
  }
  if (source == nullptr) return {.value = bytes(spec.shape, dtype)};
  if (!source->parts.empty() && source->is_packed(spec, quantization)) {
    WeightBytes sizes{.value = source->tensor.info.bytes()};
    for (const auto& [name, part] : source->parts) sizes.value += part.info.bytes();
    return sizes;
  }
  if (source->is_packed(spec, quantization)) return {.value = quantization.bytes_for(spec)};
  return {.value =
              bytes(spec.shape, frozen_dtype(spec, source->parts.empty() ? dtype_of(source->tensor) : dtype, dtype))};
}

WeightBytes& WeightBytes::operator+=(const WeightBytes& other) {
  value += other.value;
  gradient += other.gradient;
  state += other.state;
  return *this;
}

Footprint resident_bytes(const WeightBytes& weights, DType dtype, const Placement& placement) {
  Footprint total;
  const auto add = [&](int64_t bytes, bool sharded, at::Device home) {
    (home == placement.device ? total.device : total.host) += bytes / (sharded ? placement.ranks.replicas.size() : 1);
  };
  const at::Device home = placement.optimizer_home();
  const bool has_masters = dtype != at::kFloat || home != placement.value_home();
  add(weights.value, placement.shards_values(), placement.value_home());
  add(weights.gradient, placement.shards_gradients(), home);
  add(weights.state + (has_masters ? weights.gradient : 0), placement.shards_state(), home);
  return total;
}

int64_t leased_bytes(const WeightBytes& block, const Placement& placement) {
  // The lease in use and the next one's values; its gradients, and the last one's as they leave and arrive.
  const bool copies_values = placement.shards_values() || placement.value_home() != placement.device;
  const bool moves_gradients = placement.ranks.replicas.size() > 1 || placement.optimizer_home() != placement.device;
  const int64_t gradients = placement.shards_gradients() ? 3 : moves_gradients ? 1 : 0;
  return (copies_values ? 2 : 0) * block.value + gradients * block.gradient;
}

}  // namespace burnish
