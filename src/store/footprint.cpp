#include "store/footprint.h"

#include <utility>

#include "store/muon.h"
#include "store/saved_formats.h"

namespace burnish {

namespace {

int64_t bytes_in(const std::vector<int64_t>& shape, DType type) {
  return c10::multiply_integers(shape) * static_cast<int64_t>(c10::elementSize(type));
}

WeightBytes packed_sizes(const WeightSpec& spec, const WeightSource& source, const Quantization& quantization) {
  if (source.format && source.format.kind != SavedFormat::Kind::bitsandbytes)
    return {.value = packed_bytes(source.format, spec)};
  const Quantization saved{.four_bits = true, .nested = source.parts.contains("nested_absmax")};
  const Quantization& used = source.format ? saved : quantization;
  WeightBytes sizes{
      .value = used.bytes_for(spec),
      .expanded = used.four_bits && used.nested ? bytes_in(spec.shape, at::kFloat) / used.block(spec) : 0};
  if (source.parts.empty()) return sizes;
  // Its blocks may have any size.
  sizes.value = source.tensor.info.bytes();
  for (const auto& [name, part] : source.parts) sizes.value += part.info.bytes();
  sizes.value *= std::max<int64_t>(std::ssize(spec.members), 1);
  return sizes;
}

}  // namespace

WeightBytes WeightBytes::of(const WeightSpec& spec, const WeightSource* source, DType dtype,
                            const Quantization& quantization, const Optimizer& optimizer) {
  if (spec.is_exact) dtype = at::kFloat;
  if (spec.trained) {
    WeightBytes sizes{.value = bytes_in(spec.shape, dtype), .gradient = bytes_in(spec.shape, at::kFloat)};
    for (const StatePart& part : optimizer.state_of(spec)) sizes.state += bytes_in(part.shape, part.dtype);
    if (optimizer.algorithm_for(spec) == Optimizer::Kind::muon) {
      sizes.update_operations = muon::operations(spec);
      sizes.update_scratch = muon::scratch_bytes(spec);
    }
    return sizes;
  }
  if (source == nullptr) return {.value = bytes_in(spec.shape, dtype)};
  if (source->is_packed(spec, quantization)) return packed_sizes(spec, *source, quantization);
  return {.value = bytes_in(spec.shape, frozen_dtype(spec, source->format ? dtype : dtype_of(source->tensor), dtype))};
}

WeightBytes WeightBytes::of_experts(const WeightSpec& spec, int64_t count) const {
  WeightBytes part = *this;
  // See read_packed_experts.
  if (spec.members.empty()) part.value += std::exchange(part.expanded, 0);
  for (int64_t* bytes : {&part.value, &part.gradient, &part.state, &part.expanded})
    *bytes = *bytes * count / spec.experts;
  part.update_operations *= static_cast<double>(count) / static_cast<double>(spec.experts);
  return part;
}

WeightBytes& WeightBytes::operator+=(const WeightBytes& other) {
  value += other.value;
  gradient += other.gradient;
  state += other.state;
  expanded += other.expanded;
  update_operations += other.update_operations;
  update_scratch = std::max(update_scratch, other.update_scratch);
  return *this;
}

Parts& Parts::operator+=(const Parts& other) {
  for (const auto part : {&Parts::weights, &Parts::gradients, &Parts::optimizer, &Parts::activations, &Parts::kv_cache,
                          &Parts::buffers}) {
    this->*part += other.*part;
  }
  return *this;
}

Footprint& Footprint::operator+=(const Footprint& other) {
  device += other.device;
  host += other.host;
  return *this;
}

Footprint resident_bytes(const WeightBytes& weights, DType dtype, const Placement& placement) {
  Footprint total;
  const auto add = [&](double Parts::* part, int64_t bytes, bool sharded, at::Device home) {
    // GCC 12 would apply the member pointer to a copy of a conditional's result.
    Parts& memory = home == placement.device ? total.device : total.host;
    memory.*part += static_cast<double>(bytes) / (sharded ? placement.ranks.peers.size() : 1);
  };
  const at::Device home = placement.optimizer_home();
  const bool has_masters = dtype != at::kFloat || home != placement.value_home();
  add(&Parts::weights, weights.value, placement.shards_values(), placement.value_home());
  add(&Parts::gradients, weights.gradient, placement.shards_gradients(), home);
  add(&Parts::optimizer, weights.state + (has_masters ? weights.gradient : 0), placement.shards_state(), home);
  return total;
}

Footprint leased_bytes(const WeightBytes& block, const WeightBytes& next, const WeightBytes* before,
                       const Placement& placement) {
  Footprint total;
  total.device.buffers =
      static_cast<double>(block.expanded + (placement.copies_values() ? block.value + next.value : 0));
  const double others = 1 - 1.0 / placement.ranks.peers.size();
  // Without a link between the devices, both directions pass through the host.
  const bool is_staged = placement.device.is_privateuseone();
  if (is_staged && placement.shards_values()) total.host.buffers += static_cast<double>(next.value);
  if (before == nullptr) return total;

  const auto leaving = static_cast<double>(before->gradient);
  if (placement.copies_gradients()) total.device.buffers += static_cast<double>(block.gradient) + leaving;
  const bool reduces_on_host = is_staged || (placement.optimizer_home().is_cpu() && !placement.shards_gradients());
  if (placement.device.is_cpu()) {
    total.device.buffers += others * leaving;
  } else if (reduces_on_host) {
    total.host.buffers += (is_staged ? 2 : 1) * others * leaving;
  }
  if (placement.optimizer_home() != placement.device)
    total.host.buffers += placement.shards_gradients() ? (1 - others) * leaving : leaving;
  return total;
}

}  // namespace burnish
