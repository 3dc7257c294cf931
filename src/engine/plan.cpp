#include "engine/plan.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/memory.h"
#include "core/strings.h"
#include "engine/stages.h"
#include "ops/log_probs.h"
#include "store/footprint.h"

namespace burnish {
namespace {

/// What one pipeline stage has to hold.
struct StageBytes {
  WeightBytes weights;
  WeightBytes largest_block;
  /// With every block recomputed.
  int64_t least_activations = 0;
};

std::vector<StageBytes> measure(const Demand& demand, int stage_count) {
  const auto& [blueprint, runtime, optimizer, tokens] = demand;
  const Stages stages(blueprint.model, stage_count);
  std::vector<StageBytes> all(stage_count);
  for (int stage = 0; stage < stage_count; ++stage) {
    StageBytes& bytes = all[stage];
    std::map<std::string, WeightBytes> distinct;
    int64_t one_graph = 0;
    for (size_t i = stages.first_block(stage); i < stages.end_block(stage); ++i) {
      WeightBytes block;
      for (const Weight& weight : blueprint.model.blocks[i]->weights) {
        block += distinct[weight.spec().name] = WeightBytes::of(weight.spec(), blueprint.weights.source_of(weight),
                                                                runtime.dtype(), runtime.quantization, optimizer);
      }
      bytes.largest_block.value = std::max(bytes.largest_block.value, block.value);
      bytes.largest_block.gradient = std::max(bytes.largest_block.gradient, block.gradient);
      one_graph = std::max(one_graph, blueprint.model.blocks[i]->saved_per_token());
    }
    for (const auto& [name, weight] : distinct) bytes.weights += weight;

    const auto blocks = static_cast<int64_t>(stages.end_block(stage) - stages.first_block(stage));
    const int64_t inputs = blocks * blueprint.config.width * (stage_count - stage);
    const int64_t logits = std::min(default_tile_logits, tokens * blueprint.config.vocabulary);
    // A backward pass needs about as much again as its graph.
    bytes.least_activations = (tokens * (inputs + 2 * one_graph) + logits) * static_cast<int64_t>(sizeof(float));
  }
  return all;
}

/// The placements that the options leave open, fastest first.
std::vector<Placement> candidates(const PlacementOptions& options, at::Device device, const Ranks& ranks) {
  const auto choices = [&](std::optional<bool> given) {
    return given ? std::vector{*given} : device.is_cpu() ? std::vector{false} : std::vector{false, true};
  };
  // Stage 1 moves no more bytes than stage 0, and divides the update.
  std::vector<int> zero_stages = ranks.replicas.size() > 1 ? std::vector{1, 2, 3} : std::vector{0};
  if (options.zero_stage) zero_stages = {*options.zero_stage};

  std::vector<Placement> all;
  for (const bool params : choices(options.offload_params)) {
    for (const bool optimizer : choices(options.offload_optimizer)) {
      for (const int zero_stage : zero_stages) all.push_back({device, zero_stage, params, optimizer, ranks});
    }
  }
  return all;
}

void refuse_unless_it_fits(const Footprint& needed, const PlacementOptions& options, const Budget& budget,
                           const Plan& plan) {
  const bool on_cpu = plan.placement.device.is_cpu();
  const auto check = [&](const char* name, std::optional<int64_t> given, int64_t bytes, int64_t share) {
    if (!given || bytes <= share) return;
    throw InputError(fmt::format("{} gives a rank {}, but its weights and their training state need {} ({}).", name,
                                 byte_size(share), byte_size(bytes), plan.describe()),
                     "Raise it, use more ranks with --zero_stage 3, or pass --use_peft and --load_in_4bit.");
  };
  check("device_memory", options.device_memory, needed.device, options.device_memory.value_or(0));
  check("host_memory", options.host_memory, on_cpu ? needed.device : needed.host, budget.host);
}

}  // namespace

Ranks arrange_ranks(const World& world, int stages) {
  const int replicas = world.all().size() / stages;
  return {world.all(), world.split(world.all().rank() / replicas), world.split(world.all().rank() % replicas)};
}

std::string Plan::describe() const {
  const auto& [device, zero_stage, offload_params, offload_optimizer, ranks] = placement;
  std::vector<std::string> parts = {fmt::format("{} on {}", counted(ranks.all.size(), "rank"),
                                                device.is_cpu() ? "cpu" : c10::DeviceTypeName(device.type(), true))};
  if (ranks.stages.size() > 1) {
    parts.push_back(fmt::format("{} by {}", counted(ranks.stages.size(), "pipeline stage"),
                                counted(ranks.replicas.size(), "replica")));
  }
  if (ranks.replicas.size() > 1 || zero_stage > 0) parts.push_back(fmt::format("ZeRO stage {}", zero_stage));
  if (offload_params) parts.emplace_back("weights on the host");
  if (offload_optimizer) parts.emplace_back("optimizer on the host");
  return fmt::to_string(fmt::join(parts, ", "));
}

Budget Budget::agree(const PlacementOptions& options, at::Device device, const World& world) {
  const int64_t mine = options.host_memory.value_or(available_memory()) / world.ranks_on_this_machine();
  int64_t host = mine;
  for (const std::string& text : world.all().all_gather_text(std::to_string(mine))) {
    host = std::min<int64_t>(host, std::stoll(text));
  }
  const int64_t given = options.device_memory.value_or(host);
  return {.device = device.is_cpu() ? std::min(given, host) : given, .host = host};
}

Plan choose_plan(const PlacementOptions& options, const Demand& demand, const Ranks& ranks, const Budget& budget) {
  const std::vector<StageBytes> stages = measure(demand, ranks.stages.size());
  Plan best;
  Footprint best_resident;
  std::optional<int64_t> least_excess;
  for (const Placement& placement : candidates(options, demand.runtime.device(), ranks)) {
    Plan plan{placement, options.device_memory};
    Footprint most;
    int64_t excess = 0;
    for (int stage = 0; stage < ranks.stages.size(); ++stage) {
      const Footprint resident = resident_bytes(stages[stage].weights, demand.runtime.dtype(), placement);
      const int64_t left = budget.device - resident.device - leased_bytes(stages[stage].largest_block, placement);
      if (stage == ranks.stages.rank()) plan.free_bytes = left;
      most = {std::max(most.device, resident.device), std::max(most.host, resident.host)};
      excess = std::max({excess, stages[stage].least_activations - left, resident.host - budget.host});
    }
    if (least_excess && excess >= *least_excess) continue;
    best = plan;
    best_resident = most;
    least_excess = excess;
  }
  refuse_unless_it_fits(best_resident, options, budget, best);
  return best;
}

}  // namespace burnish
