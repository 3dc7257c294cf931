#include "engine/cost/stage_cost.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace burnish {

Footprint fuller(const Footprint& one, const Footprint& other) {
  return {std::ranges::max(one.device, other.device, {}, &Parts::total),
          std::ranges::max(one.host, other.host, {}, &Parts::total)};
}

StageCost::StageCost(const ModelCost& model, const Stages& stages, int stage, const Placement& placement)
    : model_(model),
      placement_(placement),
      of_experts_(placement.of_experts()),
      first_(stages.first_block(stage)),
      end_(stages.end_block(stage)),
      flights_(stages.count() - stage) {
  const std::span<const ModelCost::HeldBlock> own = blocks();
  const PlacedBytes none;
  for (size_t i = 0; i < own.size(); ++i) {
    const PlacedBytes& later = own[(i + 1) % own.size()].weights;
    forward_leases_.push_back(leased(own[i].weights, later, nullptr));
    backward_leases_.push_back(
        leased(own[i].weights, own[i > 0 ? i - 1 : 0].weights, i + 1 < own.size() ? &later : &none));
  }
}

Footprint StageCost::leased(const PlacedBytes& block, const PlacedBytes& next, const PlacedBytes* before) const {
  const auto part = [&](WeightBytes PlacedBytes::* kind, const Placement& placement) {
    return leased_bytes(block.*kind, next.*kind, before != nullptr ? &(before->*kind) : nullptr, placement);
  };
  return part(&PlacedBytes::common, placement_) + part(&PlacedBytes::experts, of_experts_);
}

Footprint StageCost::forward(const BatchShape& shape, PassKind pass_kind, bool leases) const {
  const BlockTracer::Costs costs = model_.traced(shape, pass_kind);
  Footprint most;
  for (size_t i = first_; i < end_; ++i) {
    const Footprint running{.device = {.activations = costs[i].peak}};
    most = fuller(most, leases ? running + forward_leases_[i - first_] : running);
  }
  return most;
}

Footprint StageCost::decoding(const BatchShape& shape, bool leases) const {
  const Footprint blocks = forward(shape, PassKind::sample, leases);
  if (end_ < model_.blocks.size()) return blocks;
  const double logits = shape.scored * model_.vocabulary;
  // The draw needs the logits in fp32, where it runs.
  const bool draws_on_device = model_.arithmetic == Arithmetic::gpu;
  const bool copies = draws_on_device || !model_.device.is_cpu() || model_.activations != at::kFloat;
  Footprint drawing{.device = {.activations = logits * model_.number}};
  (draws_on_device ? drawing.device : drawing.host).buffers = copies ? logits * sizeof(float) : 0;
  return fuller(blocks, leases ? drawing + forward_leases_.back() : drawing);
}

Footprint StageCost::training(const BatchShape& shape, size_t recomputed, const EngineOptions& options,
                              double micro_batches) const {
  const BlockTracer::Costs costs = model_.traced(shape, PassKind::train);
  const bool offloads = options.offloads() && !model_.device.is_cpu();
  const auto kept_by = [&](size_t i) {
    Footprint kept;
    if (i < model_.first_trained) return kept;
    const bool is_recomputed = i - first_ < recomputed;
    // The head's two passes come together.
    const bool runs_again = is_recomputed || i + 1 == model_.blocks.size();
    (is_recomputed && offloads ? kept.host : kept.device).activations = runs_again ? costs[i].input : costs[i].graph;
    return kept;
  };
  Footprint before;
  for (size_t i = first_; i < end_; ++i) before += kept_by(i);
  const double other_flights = std::clamp<double>(micro_batches, 1, flights_) - 1;
  before.device.activations *= other_flights;
  before.host.activations *= other_flights;

  Footprint most;
  for (size_t i = first_; i < end_; ++i) {
    const bool has_gradient = i >= model_.first_trained;
    // An embedding is too small to be worth a trace of its own.
    const bool is_scored = !has_gradient && model_.blocks[i].is_layer;
    const PassKind kind = is_scored ? PassKind::score : i - first_ < recomputed ? PassKind::recompute : PassKind::train;
    const Footprint running{.device = {.activations = model_.traced(shape, kind)[i].peak}};
    most = fuller(most, before + running + (has_gradient ? backward_leases_ : forward_leases_)[i - first_]);
    before += kept_by(i);
  }
  return most;
}

size_t StageCost::recomputed(const BatchShape& shape, const EngineOptions& options, double free_bytes) const {
  if (const auto fixed = options.recomputed_among(first_, end_)) return *fixed;
  const auto counts = std::views::iota(size_t{0}, end_ - first_);
  const auto exceeds = [&](size_t count) {
    return training(shape, count, options, flights_).device.total() > free_bytes;
  };
  return std::ranges::partition_point(counts, exceeds) - counts.begin();
}

Footprint StageCost::teaching(double scored) const {
  if (end_ < model_.blocks.size()) return {};
  Footprint held = leased(model_.blocks.back().weights, {}, nullptr);
  (model_.device.is_cpu() ? held.device : held.host).activations = scored * model_.width * model_.number;
  return held;
}

double StageCost::gathered_bytes() const {
  double bytes = 0;
  for (const ModelCost::HeldBlock& block : blocks()) {
    bytes += summed(block.weights, [](const WeightBytes& weights, const Placement& placement) {
      return static_cast<double>(weights.expanded + (placement.copies_values() ? weights.value : 0));
    });
  }
  return bytes;
}

double StageCost::folded_bytes() const {
  double elements = 0;
  for (size_t i = first_; i < end_; ++i) elements += model_.traced.folded_elements(i);
  return model_.arithmetic == Arithmetic::gpu ? elements * model_.number : 0;
}

double StageCost::cached_bytes_per_row(KvKind kind) const {
  bool has_shared = false;
  double bytes = 0;
  for (const ModelCost::HeldBlock& block : blocks()) {
    for (const auto& [its_kind, numbers, floats, is_shared] : block.state) {
      if (its_kind != kind || (is_shared && std::exchange(has_shared, true))) continue;
      bytes += static_cast<double>(numbers) * (kind.is_recurrent ? model_.number : model_.cached_number) +
               static_cast<double>(4 * floats);
    }
  }
  return bytes;
}

}  // namespace burnish
