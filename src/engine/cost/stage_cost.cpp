#include "engine/cost/stage_cost.h"

#include <algorithm>
#include <ranges>

namespace burnish {

Footprint fuller(const Footprint& one, const Footprint& other) {
  return {std::ranges::max(one.device, other.device, {}, &Parts::total),
          std::ranges::max(one.host, other.host, {}, &Parts::total)};
}

StageCost::StageCost(const ModelCost& model, const Stages& stages, int stage, const Placement& placement)
    : model_(model),
      placement_(placement),
      first_(stages.first_block(stage)),
      end_(stages.end_block(stage)),
      flights_(stages.count() - stage) {
  const std::span<const PricedBlock> own = blocks();
  const WeightBytes none;
  for (size_t i = 0; i < own.size(); ++i) {
    const WeightBytes& later = own[(i + 1) % own.size()].weights;
    forward_leases_.push_back(leased_bytes(own[i].weights, later, nullptr, placement));
    backward_leases_.push_back(
        leased_bytes(own[i].weights, own[i > 0 ? i - 1 : 0].weights, i + 1 < own.size() ? &later : &none, placement));
  }
}

std::vector<BlockMemory> StageCost::memory_for(const BatchShape& shape) const {
  std::vector<BlockMemory> memory;
  for (const PricedBlock& block : blocks()) memory.emplace_back(model_, block, shape);
  return memory;
}

Footprint StageCost::scoring(const BatchShape& shape, bool leases) const {
  const std::vector<BlockMemory> memory = memory_for(shape);
  Footprint most;
  for (size_t i = 0; i < memory.size(); ++i) {
    most = fuller(
        most, Footprint{.device = {.activations = memory[i].forward}} + (leases ? forward_leases_[i] : Footprint()));
  }
  return most;
}

Footprint StageCost::decoding(const BatchShape& shape, bool leases) const {
  const Footprint layers = scoring({shape.tokens, shape.side, 0, shape.pairs, shape.keys, shape.longest}, leases);
  if (end_ < model_.blocks.size()) return layers;
  const PricedBlock& head = model_.blocks.back();
  const double logits = shape.scored * static_cast<double>(head.logits);
  // The draw needs the logits in fp32, where it runs.
  const bool draws_on_device = model_.arithmetic == Arithmetic::gpu;
  const bool copies = draws_on_device || !model_.device.is_cpu() || model_.activations != at::kFloat;
  Footprint drawing{.device = {.activations = logits * model_.number + head.widened_at_once}};
  (draws_on_device ? drawing.device : drawing.host).buffers = copies ? logits * sizeof(float) : 0;
  return fuller(layers, leases ? drawing + forward_leases_.back() : drawing);
}

Footprint StageCost::training(std::span<const BlockMemory> memory, size_t recomputed, const EngineOptions& options,
                              double flights) const {
  const bool offloads = options.offloads() && !model_.device.is_cpu();
  const auto kept_by = [&](size_t i) {
    Footprint kept;
    if (first_ + i < model_.first_trained) return kept;
    // The head's two passes come together.
    const bool runs_again = i < recomputed || first_ + i + 1 == model_.blocks.size();
    (i < recomputed && offloads ? kept.host : kept.device).activations = runs_again ? memory[i].input : memory[i].graph;
    return kept;
  };
  Footprint before;
  for (size_t i = 0; i < memory.size(); ++i) before += kept_by(i);
  before.device.activations *= flights - 1;
  before.host.activations *= flights - 1;

  Footprint most;
  for (size_t i = 0; i < memory.size(); ++i) {
    const bool has_gradient = first_ + i >= model_.first_trained;
    const Footprint running{
        .device = {.activations = has_gradient ? memory[i].graph + memory[i].backward : memory[i].forward}};
    most = fuller(most, before + running + (has_gradient ? backward_leases_[i] : forward_leases_[i]));
    before += kept_by(i);
  }
  return most;
}

Footprint StageCost::training(const BatchShape& shape, size_t recomputed, const EngineOptions& options,
                              double micro_batches) const {
  return training(memory_for(shape), recomputed, options, std::clamp<double>(micro_batches, 1, flights_));
}

size_t StageCost::recomputed(const BatchShape& shape, const EngineOptions& options, double free_bytes) const {
  if (const auto fixed = options.recomputed_among(first_, end_)) return *fixed;
  const std::vector<BlockMemory> memory = memory_for(shape);
  const auto counts = std::views::iota(size_t{0}, memory.size());
  const auto exceeds = [&](size_t count) {
    return training(memory, count, options, flights_).device.total() > free_bytes;
  };
  return std::ranges::partition_point(counts, exceeds) - counts.begin();
}

double StageCost::gathered_bytes() const {
  double bytes = 0;
  for (const PricedBlock& block : blocks())
    bytes += static_cast<double>(block.weights.expanded + (placement_.copies_values() ? block.weights.value : 0));
  return bytes;
}

double StageCost::cached_bytes_per_token(KvKind kind) const {
  double numbers = 0;
  for (const PricedBlock& block : blocks()) {
    for (const CachedState& state : block.state)
      numbers += state.kind == kind ? static_cast<double>(state.numbers_per_token) : 0;
  }
  return numbers * model_.number;
}

}  // namespace burnish
