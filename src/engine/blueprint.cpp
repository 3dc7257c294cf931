#include "engine/blueprint.h"

#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/random.h"
#include "model/decoder.h"
#include "model/generation_config.h"

namespace burnish {
namespace {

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

std::string fingerprint_weights(const Blueprint& blueprint, bool trained) {
  // A sum does not depend on the order in which the model declares its weights.
  uint64_t sum = 0;
  for (const Parameter& parameter : blueprint.model.parameters) {
    const WeightSource* source = blueprint.weights.source_of(parameter.weight);
    if (parameter.weight.trained() != trained || source == nullptr) continue;
    std::string start(std::min<int64_t>(source->tensor.info.bytes(), 256), ' ');
    source->tensor.read(0, std::as_writable_bytes(std::span(start)));
    sum += RandomKey(0).with(parameter.source).with(start).bits();
  }
  return fmt::format("{:016x}", sum);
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

std::string Blueprint::frozen_fingerprint() const { return fingerprint_weights(*this, false); }

std::string Blueprint::trained_fingerprint() const { return fingerprint_weights(*this, true); }

}  // namespace burnish
