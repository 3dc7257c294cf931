#include "engine/policy.h"

#include <cmath>
#include <utility>

#include "ops/kernels/sim/device.h"

namespace burnish {
namespace {

/// PEFT's distributions: for a linear layer, uniform within 1 / sqrt(inputs); for an embedding, normal.
Tensor first_value(const Parameter& parameter, RandomKey key) {
  Tensor value = at::zeros(parameter.weight.spec().shape, at::kFloat);
  if (parameter.start == Parameter::Start::zeros) return value;
  const double bound = 1 / std::sqrt(value.size(1));
  auto* elements = value.data_ptr<float>();
  for (int64_t i = 0; i < value.numel(); ++i) {
    const bool is_normal = parameter.start == Parameter::Start::normal;
    elements[i] =
        static_cast<float>(is_normal ? key.normal(i) * parameter.deviation : (2 * key.uniform(i) - 1) * bound);
  }
  return value;
}

}  // namespace

Policy::Policy(ModelSpec model_spec, const RuntimeOptions& runtime, const Optimizer& optimizer, RandomKey key,
               const std::optional<ExecutionPlan>& plan, const Policy* lender)
    : model_spec_(std::move(model_spec)),
      kernels_(runtime.kernels()),
      dtype_(runtime.dtype()),
      saved_dtype_(model_spec_.saved_dtype(runtime.named_dtype)),
      store_(runtime.kernels_on(plan ? plan->placement.optimizer_home() : runtime.device()), dtype_, optimizer,
             plan ? plan->placement : Placement{.device = runtime.device()}),
      stages_(model(), placement().ranks.stages.size()),
      cost_(model_spec_, runtime, optimizer) {
  if (placement().device.is_privateuseone()) {
    sim::set_capacity(runtime.sim_memory ? runtime.sim_memory : plan ? plan->device_capacity : std::nullopt);
  }
  const std::vector<std::vector<int>> holders = stages_.holders(model());
  const std::set<std::string> shared =
      lender != nullptr ? model_spec_.shared_with(lender->model_spec_) : std::set<std::string>();
  for (size_t i = 0; i < holders.size(); ++i) {
    const Parameter& parameter = model().parameters[i];
    const std::string& name = parameter.weight.spec().name;
    if (shared.contains(name) && store_.borrow(parameter.weight, lender->store_, holders[i])) continue;
    if (const WeightSource* source = model_spec_.weights.source_of(parameter.weight)) {
      store_.load(parameter.weight, *source, runtime.quantization, holders[i]);
    } else {
      store_.create(parameter.weight, first_value(parameter, key.with(name)), holders[i]);
    }
  }
}

void Policy::save(const Path& folder) const {
  const auto& [files, config, tuning, model, weights] = model_spec_;
  if (tuning.value_head)
    store_.save_weights(folder, value_head_stem, saved_dtype_,
                        [](const WeightSpec& spec) { return is_in_value_head(spec.name); });
  store_.save_weights(
      folder, tuning.lora ? adapter_stem : model_stem, saved_dtype_,
      [&](const WeightSpec& spec) { return model_spec_.saves(spec) && !is_in_value_head(spec.name); },
      std::bind_front(&WeightFiles::saved_name, &weights),
      copies_of(model_spec_.saved_towers(), placement().ranks.all.rank()));
  if (!placement().ranks.leads()) return;
  // The config goes last: a folder is a model, or an adapter, only once it is there.
  if (tuning.lora) {
    tuning.lora->write(folder, files);
  } else {
    write_config(config, dtype_name(saved_dtype_), folder);
  }
}

void Policy::save_training_state(const Path& folder) const { store_.save_state(folder, state_stem, saved_dtype_); }

void Policy::restore(const Path& folder) {
  const TensorFiles state(folder, state_stem);
  std::vector<TensorFiles> weights = {TensorFiles(folder, model_spec_.tuning.lora ? adapter_stem : model_stem)};
  if (model_spec_.tuning.value_head) weights.emplace_back(folder, value_head_stem);
  store_.restore(weights, &state, std::bind_front(&WeightFiles::saved_name, &model_spec_.weights));
}

}  // namespace burnish
