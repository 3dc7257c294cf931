#include "engine/plan.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/memory.h"
#include "core/strings.h"

namespace burnish {
namespace {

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
  std::optional<Plan> best;
  Footprint best_resident;
  for (const Placement& placement : candidates(options, demand.runtime.device(), ranks)) {
    Plan plan{placement, options.device_memory};
    Footprint most;
    for (int stage = 0; stage < ranks.stages.size(); ++stage) {
      const auto& [weights, largest_block, scratch, activations] = stages[stage];
      const Footprint resident = resident_bytes(weights, demand.runtime.dtype(), placement);
      const int64_t left = budget.device - resident.device - leased_bytes(largest_block, placement) - scratch;
      if (stage == ranks.stages.rank()) plan.free_bytes = left;
      most = {std::max(most.device, resident.device), std::max(most.host, resident.host)};
      plan.excess = std::max({plan.excess, activations.device - left, resident.host + activations.host - budget.host});
    }
    if (best && plan.excess >= best->excess) continue;
    best = plan;
    best_resident = most;
  }
  refuse_unless_it_fits(best_resident, options, budget, *best);
  return *best;
}

}  // namespace burnish
