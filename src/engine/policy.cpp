#include "engine/policy.h"

#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "model/decoder.h"
#include "model/generation_config.h"

namespace burnish {
namespace {

constexpr const char* state_stem = "optimizer";

Tuning tuning_for(const ModelFiles& files, const DecoderConfig& config, const TuningOptions* training) {
  Tuning tuning{.trains = training != nullptr, .dropout = training != nullptr && !training->disable_dropout};
  if (training != nullptr) tuning.balance_weight = training->balance_weight;
  if (files.adapter) {
    tuning.lora = LoraConfig::read(*files.adapter, linear_modules(config));
  } else if (training != nullptr && training->use_peft) {
    tuning.lora.emplace(training->lora, config.names.usual_lora_targets, linear_modules(config), config.transposed);
    tuning.check_names = true;
  }
  return tuning;
}

Model build_model(const ModelFiles& files, const DecoderConfig& config, const Tuning& tuning) {
  try {
    return build_decoder(config, tuning);
  } catch (const InputError& error) {
    if (!files.adapter) throw;
    throw error.at((*files.adapter / adapter_config_name).string());
  }
}

/// PEFT's distributions: for a linear layer, uniform within 1 / sqrt(inputs); for an embedding, standard normal.
Tensor first_value(const Parameter& parameter, RandomKey key) {
  Tensor value = at::zeros(parameter.weight.spec().shape, at::kFloat);
  if (parameter.start == Parameter::Start::zeros) return value;
  const double bound = 1 / std::sqrt(value.size(1));
  auto* elements = value.data_ptr<float>();
  for (int64_t i = 0; i < value.numel(); ++i) {
    const bool is_normal = parameter.start == Parameter::Start::normal;
    elements[i] = static_cast<float>(is_normal ? key.normal(i) : (2 * key.uniform(i) - 1) * bound);
  }
  return value;
}

}  // namespace

void TuningOptions::declare(OptionTable& table) {
  table.option("use_peft", use_peft, "Train a LoRA adapter on a frozen model, and not the model's own weights.");
  lora.declare(table);
}

Blueprint::Blueprint(ModelFiles model_files, const TuningOptions* training)
    : files(std::move(model_files)),
      config(read_config(files.base)),
      tuning(tuning_for(files, config, training)),
      model(build_model(files, config, tuning)),
      weights(files, config, model) {}

std::vector<TokenId> Blueprint::stop_tokens(std::span<const TokenId> others) const {
  return stop_tokens_of(files, others);
}

void Blueprint::save_stop_tokens(const Path& folder, std::span<const TokenId> others) const {
  save_generation_config(files, folder, others);
}

std::string Blueprint::config_fingerprint() const {
  return fmt::format("{:016x}", RandomKey(0).with(canonical_text(config)).bits());
}

std::string Blueprint::frozen_fingerprint() const {
  // A sum does not depend on the order in which the model declares its weights.
  uint64_t sum = 0;
  for (const Parameter& parameter : model.parameters) {
    if (parameter.weight.trained()) continue;
    const StoredTensor& stored = weights.source_of(parameter.weight)->tensor;
    std::string start(std::min<int64_t>(stored.info.bytes(), 256), ' ');
    stored.read(0, std::as_writable_bytes(std::span(start)));
    sum += RandomKey(0).with(parameter.source).with(start).bits();
  }
  return fmt::format("{:016x}", sum);
}

Policy::Policy(Blueprint blueprint, const RuntimeOptions& runtime, const Optimizer& optimizer, RandomKey key,
               std::unique_ptr<Placement> placement)
    : blueprint_(std::move(blueprint)),
      kernels_(runtime.kernels()),
      dtype_(runtime.dtype()),
      store_(kernels_, dtype_, optimizer, std::move(placement)) {
  for (const Parameter& parameter : model().parameters) {
    if (const WeightSource* source = blueprint_.weights.source_of(parameter.weight)) {
      store_.load(parameter.weight, *source, runtime.quantization);
    } else {
      store_.create(parameter.weight, first_value(parameter, key.with(parameter.weight.spec().name)));
    }
  }
}

void Policy::save(const Path& folder) const {
  const auto& [files, config, tuning, model, weights] = blueprint_;
  save_tensors(folder, tuning.lora ? adapter_stem : model_stem, store_.trained_weights());
  // The config goes last: a folder is a model, or an adapter, only once it is there.
  if (tuning.lora) {
    tuning.lora->write(folder, files);
  } else {
    write_config(config, dtype_name(dtype_), folder);
  }
}

void Policy::save_training_state(const Path& folder) const {
  save_tensors(folder, state_stem, store_.training_state());
}

void Policy::restore(const Path& folder) {
  const TensorFiles state(folder, state_stem);
  store_.restore(TensorFiles(folder, blueprint_.tuning.lora ? adapter_stem : model_stem), state);
}

}  // namespace burnish
