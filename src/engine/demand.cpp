#include "engine/demand.h"

#include <algorithm>
#include <map>

#include "engine/scheduler.h"
#include "engine/stages.h"
#include "ops/log_probs.h"

namespace burnish {
namespace {

constexpr int64_t fp32_bytes = 4;

/// The most numbers that one op needs for itself. A plain formula makes a tensor of each of its terms.
int64_t op_scratch(const Demand& demand, const Block& block, bool is_head) {
  const DecoderConfig& config = demand.blueprint.config;
  const int64_t outputs = is_head && demand.blueprint.tuning.head == Head::tokens ? config.vocabulary : 0;
  const int64_t logits = std::min(std::max(default_tile_logits, 64 * outputs), demand.tokens * outputs);
  if (&demand.runtime.kernels() == &cpu_kernels()) return logits;

  int64_t widest = 0;
  for (const Weight& weight : block.weights) widest = std::max(widest, c10::multiply_integers(weight.spec().shape));
  const int64_t tile = std::min<int64_t>(demand.longest, 128);
  const int64_t attention = config.attention.heads * demand.longest * (12 * tile + 6 * config.attention.head_width);
  return std::max(5 * logits, is_head ? 0 : attention) + 4 * widest;
}

WeightBytes bytes_of(const Weight& weight, const Blueprint& blueprint, const Demand& demand) {
  return WeightBytes::of(weight.spec(), blueprint.weights.source_of(weight), demand.runtime.dtype(),
                         demand.runtime.quantization, demand.optimizer);
}

/// Only its weights count, and of those only what it does not share. Its activations take the place of the policy's.
void add_other(const Blueprint& other, const Demand& demand, std::vector<StageBytes>& stages) {
  const auto holders_in = [&](const Model& model) {
    const auto holders = Stages(model, static_cast<int>(stages.size())).holders(model);
    std::map<std::string, std::vector<int>> by_name;
    for (size_t i = 0; i < holders.size(); ++i) by_name[model.parameters[i].weight.spec().name] = holders[i];
    return by_name;
  };
  const std::set<std::string> shared = other.shared_with(demand.blueprint);
  const auto lenders = holders_in(demand.blueprint.model);
  const auto holders = holders_in(other.model);
  for (const Parameter& parameter : other.model.parameters) {
    const std::string& name = parameter.weight.spec().name;
    if (shared.contains(name) && lenders.at(name) == holders.at(name)) continue;
    for (const int stage : holders.at(name)) stages[stage].weights += bytes_of(parameter.weight, other, demand);
  }
}

}  // namespace

std::vector<StageBytes> measure(const Demand& demand, int stage_count) {
  const auto& [blueprint, runtime, optimizer, engine, tokens, longest, others, sampled] = demand;
  const auto& blocks = blueprint.model.blocks;
  const Stages stages(blueprint.model, stage_count);
  std::vector<StageBytes> all(stage_count);
  for (int stage = 0; stage < stage_count; ++stage) {
    StageBytes& bytes = all[stage];
    const size_t first = stages.first_block(stage);
    const size_t end = stages.end_block(stage);
    const size_t first_kept = first + engine.recomputed_among(first, end).value_or(end - first);
    const int64_t in_flight = (stage_count - stage) * tokens * fp32_bytes;

    std::map<std::string, WeightBytes> distinct;
    for (size_t i = first; i < end; ++i) {
      WeightBytes block;
      for (const Weight& weight : blocks[i]->weights) {
        block += distinct[weight.spec().name] = bytes_of(weight, blueprint, demand);
      }
      bytes.largest_block.value = std::max(bytes.largest_block.value, block.value);
      bytes.largest_block.gradient = std::max(bytes.largest_block.gradient, block.gradient);

      // A recomputed block makes its graph, and a backward pass needs about as much again.
      const int64_t graph = blocks[i]->saved_per_token();
      const int64_t running = 2 * tokens * graph + op_scratch(demand, *blocks[i], i + 1 == blocks.size());
      bytes.scratch = std::max(bytes.scratch, running * fp32_bytes);
      const bool waits_on_host = i < first_kept && engine.offload_activations && !runtime.device().is_cpu();
      (waits_on_host ? bytes.activations.host : bytes.activations.device) +=
          in_flight * (blueprint.config.width + (i < first_kept ? 0 : graph));
    }
    for (const auto& [name, weight] : distinct) bytes.weights += weight;
    if (sampled == 0) continue;
    // Sampling comes before any activation is kept, and can make do with the cache of one sequence.
    const int64_t cache = (longest + 2 * page_rows) * stages.cached_per_token(blueprint.model, stage);
    bytes.activations.device = std::max(bytes.activations.device, cache * fp32_bytes);
    if (end == blocks.size())
      bytes.scratch = std::max(bytes.scratch, sampled * blueprint.config.vocabulary * fp32_bytes);
  }
  for (const Blueprint* other : others) add_other(*other, demand, all);
  return all;
}

}  // namespace burnish
