#include "engine/policy.h"

#include <utility>

#include "engine/weights/first_values.h"
#include "engine/weights/joined_adapter.h"
#include "ops/kernels/sim/device.h"

namespace burnish {

Policy::Policy(ModelSpec model_spec, const RuntimeOptions& runtime, const Optimizer& optimizer, RandomKey key,
               const std::optional<ExecutionPlan>& plan, const Policy* lender)
    : model_spec_(std::move(model_spec)),
      kernels_(runtime.kernels()),
      dtype_(runtime.dtype()),
      saved_dtype_(model_spec_.saved_dtype(runtime.named_dtype)),
      store_(runtime.kernels_on(plan ? plan->placement.optimizer_home() : runtime.device()), dtype_, optimizer,
             plan ? plan->placement : Placement{.device = runtime.device()}),
      stages_(model(), placement().ranks.stages.size()),
      cost_(model_spec_, runtime, optimizer, placement().ranks) {
  if (placement().device.is_privateuseone()) {
    sim::set_capacity(runtime.sim_memory ? runtime.sim_memory : plan ? plan->device_capacity : std::nullopt);
  }
  const std::vector<std::vector<int>> holders = stages_.holders(model());
  const std::set<std::string> shared =
      lender != nullptr ? model_spec_.shared_with(lender->model_spec_) : std::set<std::string>();
  FirstValues first_values(model_spec_, dtype_, runtime.quantization, key);
  for (size_t i = 0; i < holders.size(); ++i) {
    const Parameter& parameter = model().parameters[i];
    const std::string& name = parameter.weight.spec().name;
    if (shared.contains(name) && store_.borrow(parameter.weight, lender->store_, holders[i])) continue;
    if (const WeightSource* source = model_spec_.weights.source_of(parameter.weight)) {
      store_.load(parameter.weight, *source, runtime.quantization, holders[i]);
    } else {
      const bool is_held = std::ranges::count(holders[i], placement().ranks.stages.rank()) > 0;
      store_.create(parameter.weight, is_held ? first_values.of(parameter) : at::empty(parameter.weight.spec().shape),
                    holders[i]);
    }
  }
}

void Policy::save(const Path& folder) const {
  const auto& [files, config, tuning, model, weights] = model_spec_;
  if (tuning.value_head)
    store_.save_weights(folder, value_head_stem, saved_dtype_,
                        [](const WeightSpec& spec) { return is_in_value_head(spec.name); });
  std::optional<JoinedAdapter> joined;
  if (tuning.joins_adapters()) joined.emplace(model_spec_, store_);
  const auto is_chosen = [&](const WeightSpec& spec) {
    return model_spec_.saves(spec) && !is_in_value_head(spec.name) && !(joined && JoinedAdapter::covers(spec));
  };
  store_.save_weights(folder, tuning.lora ? adapter_stem : model_stem, saved_dtype_, is_chosen,
                      std::bind_front(&WeightFiles::saved_name, &weights),
                      joined ? joined->tensors : copies_of(model_spec_.saved_towers(), placement().ranks.all.rank()));
  if (!placement().ranks.leads()) return;
  // The config goes last: a folder is a model, or an adapter, only once it is there.
  if (tuning.lora) {
    (joined ? joined->config : *tuning.lora).write(folder, files);
  } else {
    write_config(config, dtype_name(saved_dtype_), folder);
  }
}

void Policy::save_training_state(const Path& folder) const {
  if (model_spec_.tuning.joins_adapters()) {
    store_.save_weights(folder, top_adapter_stem, at::kFloat,
                        [](const WeightSpec& spec) { return spec.trained && JoinedAdapter::covers(spec); });
  }
  store_.save_state(folder, state_stem, saved_dtype_);
}

void Policy::restore(const Path& folder) {
  const TensorFiles state(folder, state_stem);
  std::vector<TensorFiles> weights = {TensorFiles(folder, model_spec_.tuning.lora ? adapter_stem : model_stem)};
  if (model_spec_.tuning.joins_adapters()) weights.emplace(weights.begin(), folder, top_adapter_stem);
  if (model_spec_.tuning.value_head) weights.emplace_back(folder, value_head_stem);
  store_.restore(weights, &state, std::bind_front(&WeightFiles::saved_name, &model_spec_.weights));
}

}  // namespace burnish
