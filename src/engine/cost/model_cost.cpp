#include "engine/cost/model_cost.h"

#include <algorithm>
#include <unordered_map>

#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/gpu/kernels.h"

namespace burnish {
namespace {

double elements_of(const WeightSpec& spec) { return static_cast<double>(c10::multiply_integers(spec.shape)); }

void add_adapter(const Adapter& adapter, const WeightSpec& base, PricedBlock& block) {
  const auto experts = static_cast<double>(adapter.slice ? adapter.slice->experts : 1);
  const double rank = static_cast<double>(adapter.down.spec().shape[0]) / experts;
  const double share = adapter.slice ? static_cast<double>(block.feed_forward.choices) / experts : 1;
  block.adapter_saved += share * rank;
  block.adapter_work += share * rank * static_cast<double>(base.shape[0] + base.shape[1]);
  block.adapters_drop = block.adapters_drop || adapter.dropout.rate > 0;
}

int64_t experts_at_once(Arithmetic arithmetic, const BlockCost::FeedForward& feed_forward, int64_t width) {
  const int64_t most = arithmetic == Arithmetic::gpu ? gpu::bundle_elements / (feed_forward.hidden * width) : 1;
  return std::clamp<int64_t>(most, 1, feed_forward.experts);
}

/// Its experts are then copied for each pass, and it keeps only their gates and ups.
void stack_experts(PricedBlock& block, int64_t width, double number) {
  BlockCost::FeedForward& mixture = block.feed_forward;
  const int64_t unsaved = mixture.choices * (2 * width + mixture.hidden);
  mixture.saved -= unsaved;
  block.saved -= unsaved;
  const double part = static_cast<double>(mixture.experts * mixture.hidden * width) * number;
  block.widened = std::max(block.widened, 3 * part);
  block.widened_at_once = std::max(block.widened_at_once, 2 * part);
  block.stacks = true;
}

Workload workload_of(const ModelSpec& model_spec, const std::vector<PricedBlock>& blocks) {
  Workload workload{.extent = model_spec.model.balance_weight > 0 ? Extent::whole : Extent::to_last_target,
                    .per_target = blocks.back().work,
                    .short_context = model_spec.config.short_context(),
                    .drops = model_spec.model.drops};
  for (const LayerConfig& layer : model_spec.config.layers)
    workload.per_pair += 2 * layer.attention().heads * layer.attention().head_width;
  for (size_t i = 0; i + 1 < blocks.size(); ++i) workload.per_token += blocks[i].work;
  return workload;
}

}  // namespace

ModelCost::ModelCost(const ModelSpec& model_spec, const RuntimeOptions& runtime, const Optimizer& optimizer)
    : device(runtime.device()),
      arithmetic(runtime.arithmetic()),
      capability(runtime.capability),
      activations(runtime.activation_dtype()),
      number(static_cast<double>(c10::elementSize(activations))),
      width(static_cast<double>(model_spec.config.width)) {
  const Model& model = model_spec.model;
  const bool imagines_codes = model_spec.config.quantized && model_spec.weights.are_imagined();
  const Quantization quantization = imagines_codes ? Quantization{.four_bits = true} : runtime.quantization;
  const DType dtype = runtime.dtype();
  std::unordered_map<const WeightSpec*, WeightBytes> sizes;
  for (const Parameter& parameter : model.parameters) {
    const WeightSpec& spec = parameter.weight.spec();
    sizes[&spec] = parameters.emplace_back(
        WeightBytes::of(spec, model_spec.weights.source_of(parameter.weight), dtype, quantization, optimizer));
    largest_weight = std::max(largest_weight, elements_of(spec));
  }
  std::unordered_map<const WeightSpec*, const Adapter*> adapters;
  for (const ModelTensor& tensor : model.tensors) {
    if (tensor.adapter) adapters[&tensor.weight.spec()] = &*tensor.adapter;
  }

  for (const auto& block : model.blocks) {
    PricedBlock& priced = blocks.emplace_back(PricedBlock{block->cost()});
    priced.state = block->state();
    for (const CachedState& state : priced.state) {
      if (std::ranges::count(kv_kinds, state.kind) == 0) kv_kinds.push_back(state.kind);
    }
    for (const Weight& weight : block->weights) {
      const WeightSpec& spec = weight.spec();
      const WeightBytes& bytes = sizes.at(&spec);
      priced.weights += bytes;
      priced.trains = priced.trains || spec.trained;
      if (priced.work == 0 || spec.shape.size() != 2) continue;
      if (const auto found = adapters.find(&spec); found != adapters.end()) add_adapter(*found->second, spec, priced);
      const double dense = elements_of(spec) * number;
      if (arithmetic == Arithmetic::cpu || static_cast<double>(bytes.value) == dense) continue;
      priced.widened += dense;
      // The plain formula for codes makes a tensor of each of its terms.
      const bool has_terms =
          arithmetic == Arithmetic::plain && static_cast<double>(bytes.value) < 2 * elements_of(spec);
      priced.widened_at_once = std::max(priced.widened_at_once, dense + (has_terms ? 12 * elements_of(spec) : 0));
    }
    priced.trains_base = priced.trains && !model_spec.tuning.lora;
    const BlockCost::FeedForward& mixture = priced.feed_forward;
    const bool has_groups =
        arithmetic == Arithmetic::gpu && (!device.is_cuda() || gpu::suits_groups(activations, capability));
    if (mixture.stackable && has_groups) {
      stack_experts(priced, model_spec.config.width, number);
    } else if (mixture.experts > 1) {
      const auto together = static_cast<double>(experts_at_once(arithmetic, mixture, model_spec.config.width));
      priced.bundle = together / static_cast<double>(mixture.experts);
      if (priced.widened == 0) continue;
      priced.widened_at_once =
          std::max(priced.widened_at_once, together * static_cast<double>(mixture.hidden) * width * number);
    }
  }
  first_trained = std::ranges::find_if(blocks, &PricedBlock::trains) - blocks.begin();
  workload = workload_of(model_spec, blocks);
}

bool ModelCost::has_flash(const PricedBlock& block) const {
  if (arithmetic != Arithmetic::gpu) return arithmetic == Arithmetic::cpu;
  if (block.attention.drops || block.attention.caps) return false;
  return gpu::suits_flash(activations, block.attention.head_width,
                          device.is_cuda() ? capability : gpu::host_capability);
}

}  // namespace burnish
