#include "engine/cost/model_cost.h"

#include <algorithm>

namespace burnish {
namespace {

BlockTracer::Sizes sizes_of(const ModelSpec& model_spec, const RuntimeOptions& runtime, const Optimizer& optimizer) {
  const DType dtype = runtime.dtype();
  BlockTracer::Sizes sizes;
  for (const Parameter& parameter : model_spec.model.parameters) {
    const WeightSpec& spec = parameter.weight.spec();
    WeightBytes& bytes = sizes[&spec] =
        WeightBytes::of(spec, model_spec.weights.source_of(parameter.weight), dtype, runtime.quantization, optimizer);
    // In 16 bits, it still has a master.
    if (spec.trained && model_spec.tuning.follows)
      bytes = {.value = bytes.value, .state = dtype == at::kFloat ? 0 : bytes.gradient};
  }
  return sizes;
}

Workload workload_of(const ModelSpec& model_spec, const BlockTracer& traced) {
  const Model& model = model_spec.model;
  Workload workload{.extent = model.balance_weight > 0 ? Extent::whole : Extent::to_last_target,
                    .per_target = model.blocks.back()->work,
                    .short_context = model_spec.config.short_context(),
                    .drops = model.drops};
  const BlockTracer::Costs costs = traced({.tokens = 1}, PassKind::sample);
  for (size_t i = 0; i + 1 < model.blocks.size(); ++i) {
    workload.per_token += model.blocks[i]->work;
    for (const Work::Attention& attention : costs[i].forward.attention)
      workload.per_pair += attention.visibility.causal ? static_cast<int64_t>(attention.per_pair) : 0;
  }
  return workload;
}

}  // namespace

ModelCost::ModelCost(const ModelSpec& model_spec, const RuntimeOptions& runtime, const Optimizer& optimizer,
                     const Ranks& ranks)
    : ModelCost(model_spec, runtime, optimizer, sizes_of(model_spec, runtime, optimizer),
                ranks.divides(model_spec.model.experts) ? ranks.experts.size() : 1) {}

ModelCost::ModelCost(const ModelSpec& model_spec, const RuntimeOptions& runtime, const Optimizer& optimizer,
                     const BlockTracer::Sizes& sizes, int expert_ranks)
    : device(runtime.device()),
      arithmetic(runtime.arithmetic()),
      activations(runtime.activation_dtype()),
      number(static_cast<double>(c10::elementSize(activations))),
      cached_number(runtime.multiplies_in_bf16() ? 2 : number),
      vocabulary(static_cast<double>(model_spec.config.vocabulary)),
      width(static_cast<double>(model_spec.config.width)),
      experts(static_cast<double>(model_spec.model.experts)),
      traced(model_spec, runtime, sizes, expert_ranks) {
  const Model& model = model_spec.model;
  const auto placed = [&](const WeightSpec& spec) -> PlacedBytes {
    const WeightBytes& bytes = sizes.at(&spec);
    if (expert_ranks == 1 || spec.experts == 0 || !optimizer.divides_by_expert(spec)) return {.common = bytes};
    return {.experts = bytes.of_experts(spec, ExpertRange::most(expert_ranks, spec.experts))};
  };
  for (const Parameter& parameter : model.parameters) {
    const WeightSpec& spec = parameter.weight.spec();
    parameters.push_back(placed(spec));
    largest_weight =
        std::max(largest_weight, static_cast<double>((spec.members.empty() ? spec : spec.member(0)).size()));
  }
  for (const auto& block : model.blocks) {
    HeldBlock& held = blocks.emplace_back(
        HeldBlock{.state = block->state(),
                  .is_layer = block->work > 0 && block != model.blocks.front() && block != model.blocks.back()});
    for (const Weight& weight : block->weights) held.weights += placed(weight.spec());
    for (const CachedState& state : held.state) {
      if (std::ranges::count(kv_kinds, state.kind) == 0) kv_kinds.push_back(state.kind);
    }
  }
  const auto trains = [](const HeldBlock& block) { return block.weights.total().gradient > 0; };
  first_trained = std::ranges::find_if(blocks, trains) - blocks.begin();
  workload = workload_of(model_spec, traced);
}

}  // namespace burnish
