#include "engine/model_spec.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/random.h"
#include "engine/weights/merged_weights.h"
#include "model/adapters/lora_tokens.h"
#include "model/layers/decoder.h"
#include "model/layers/encoder_decoder.h"
#include "model/loading/generation_config.h"
#include "model/loading/processor_files.h"
#include "model/loading/rope_scaling.h"
#include "store/weight_source.h"

namespace burnish {
namespace {

/// Settles the head, and prepares the config or the adapter to be saved with it.
void choose_head(std::optional<Head> wanted, const ModelFiles& files, DecoderConfig& config, Tuning& tuning) {
  const bool in_adapter = files.adapter && tuning.lora->holds_score(config.names.score);
  const Head saved = in_adapter ? Head::score : config.saved_head;
  tuning.head = wanted.value_or(saved);
  if (tuning.head == Head::tokens && saved == Head::score) {
    throw InputError(fmt::format("{} is a reward model, which predicts no tokens.",
                                 (in_adapter ? *files.adapter : files.base).string()),
                     "Name a language model here. A reward model goes with `burnish score` and `burnish reward`.");
  }
  if (tuning.head == Head::tokens) return;
  if (config.encoder) {
    throw InputError(fmt::format("{} is an encoder-decoder, which cannot have a score head.", files.base.string()),
                     "Use a model without an encoder.");
  }
  tuning.score_is_value_head = saved == Head::tokens && files.has_foreign_value_head;
  // A plan may be given the config of a language model in place of the reward model that will be made of it.
  if (saved == Head::tokens && !tuning.score_is_value_head && !tuning.trains && files.needs_weights) {
    throw InputError(fmt::format("{} has no reward head, so its scores would be random.",
                                 files.adapter.value_or(files.base).string()),
                     "Train one with `burnish reward`. An adapter from PEFT holds its head under task_type SEQ_CLS.");
  }
  save_as_reward_model(config);
  tuning.adapter_has_score = in_adapter;
  if (!tuning.lora || !(tuning.trains || in_adapter)) return;
  tuning.lora->add_score(config.names.score);
  tuning.lora->drop_tokens(config.names.head);
}

Tuning tuning_for(const ModelFiles& files, DecoderConfig& config, const TuningOptions* training,
                  std::optional<Head> head) {
  const bool trains = training != nullptr && !training->frozen;
  Tuning tuning{.trains = trains, .dropout = trains && !training->disable_dropout, .balanced = training != nullptr};
  if (training != nullptr) {
    tuning.balance_weight = training->balance_weight;
    tuning.value_head = training->value_head;
    tuning.beta = training->beta;
  }
  if (trains) tuning.embedding_noise = training->embedding_noise;
  if (tuning.embedding_noise > 0 && config.encoder)
    throw InputError("neftune_noise_alpha does not go with an encoder-decoder.", "Leave that option out.");
  const LinearModules modules = config.encoder ? encoder_decoder_modules(config) : linear_modules(config);
  if (files.adapter && trains && training->lora.goes_on_top) tuning.beneath = LoraConfig::read(*files.adapter, modules);
  if (files.adapter && !tuning.beneath) {
    tuning.lora = LoraConfig::read(*files.adapter, modules);
  } else if (tuning.beneath || (trains && training->use_peft)) {
    tuning.lora.emplace(training->lora, config.names.usual_lora_targets, modules, config.transposed);
    if (config.encoder) tuning.lora->set_task("SEQ_2_SEQ_LM");
    if (tuning.beneath) tuning.lora->put_on(*tuning.beneath);
    tuning.check_names = true;
    tuning.has_new_token_rows = !training->lora.tokens.empty();
    const int64_t known = std::max(config.vocabulary, files.least_vocabulary);
    if (const auto& tokens = training->lora.tokens;
        !tokens.empty() && std::ranges::max(tokens) >= static_cast<double>(known)) {
      throw InputError(
          fmt::format("trainable_token_indices has {}, but the model has {} tokens.", std::ranges::max(tokens), known),
          "Tokens of add_tokens and add_special_tokens are trained without being named here.");
    }
  }
  if (trains && training->freeze.layers) {
    if (tuning.lora) {
      throw InputError("freeze_trainable_layers trains the model's own weights, but the job has an adapter.",
                       "Leave one of them out, or fold the adapter in with `burnish merge`.");
    }
    tuning.is_frozen = training->freeze.rule(config);
  } else if (trains &&
             (!training->freeze.extra_modules.empty() || training->freeze.modules != FreezeOptions().modules)) {
    throw InputError("modules are named to train, but freeze_trainable_layers is not set.", "Set it too.");
  }
  choose_head(head, files, config, tuning);
  if (trains) train_tokens(training->tokens, config, tuning);
  settle_vocabulary(files, config, tuning);
  return tuning;
}

Model build_model(const ModelFiles& files, const DecoderConfig& config, const Tuning& tuning) {
  try {
    return config.encoder ? build_encoder_decoder(config, tuning) : build_decoder(config, tuning);
  } catch (const InputError& error) {
    if (!files.adapter || tuning.beneath) throw;
    throw error.at((*files.adapter / adapter_config_name).string());
  }
}

/// Calls `use` with the name in the base's checkpoint, and the source, of each tensor that files have of a parameter.
void for_sources(const ModelSpec& model_spec, const Parameter& parameter,
                 const std::function<void(const std::string&, const WeightSource&)>& use) {
  const WeightSource* source = model_spec.weights.source_of(parameter.weight);
  if (source == nullptr || model_spec.weights.are_assumed()) return;
  if (source->members.empty()) return use(parameter.source, *source);
  for (size_t i = 0; i < source->members.size(); ++i) use(parameter.weight.spec().members[i], source->members[i]);
}

std::string fingerprint_weights(const ModelSpec& model_spec, bool trained) {
  // A sum does not depend on the order in which the model declares its weights.
  uint64_t sum = 0;
  for (const Parameter& parameter : model_spec.model.parameters) {
    if (parameter.weight.trained() != trained) continue;
    for_sources(model_spec, parameter, [&](const std::string& name, const WeightSource& source) {
      std::string start(std::min<int64_t>(source.tensor.info.bytes(), 256), ' ');
      source.tensor.read(0, std::as_writable_bytes(std::span(start)));
      sum += RandomKey(0).with(name).with(start).bits();
    });
  }
  return fmt::format("{:016x}", sum);
}

}  // namespace

bool stretch_rope(ModelFiles& files, const std::string& kind, int64_t length) {
  if (files.rope_scaling.is_string()) files.rope_scaling = nullptr;
  const DecoderConfig config = read_config(files.base, files.rope_scaling);
  const Json scaling =
      rope_scaling_to_reach(kind, length <= config.context_length() ? 0 : length, config.original_context());
  if (!scaling.is_null()) files.rope_scaling.update(scaling);
  return !scaling.is_null();
}

void TuningOptions::declare(OptionTable& table) {
  table.option("use_peft", use_peft, "Train a LoRA adapter on a frozen model, and not the model's own weights.");
  lora.declare(table);
  freeze.declare(table);
}

ModelSpec::ModelSpec(ModelFiles model_files, const TuningOptions* training, std::optional<Head> head)
    : files(std::move(model_files)),
      config(read_config(files.base, files.rope_scaling)),
      tuning(tuning_for(files, config, training, head)),
      model(build_model(files, config, tuning)),
      weights(files, config, tuning, model) {
  if (tuning.is_frozen) training->freeze.check(model, config);
  if (tuning.beneath) refuse_trained_towers(*this);
}

std::set<std::string> ModelSpec::shared_with(const ModelSpec& other) const {
  const auto frozen_in_base = [](const ModelSpec& model_spec) {
    std::set<std::string> names;
    for (const Parameter& parameter : model_spec.model.parameters) {
      const WeightSpec& spec = parameter.weight.spec();
      if (!spec.trained && spec.name == parameter.source) names.insert(spec.name);
    }
    return names;
  };
  std::set<std::string> both;
  if (!equivalent(files.base, other.files.base)) return both;
  std::ranges::set_intersection(frozen_in_base(*this), frozen_in_base(other), std::inserter(both, both.end()));
  if (config.vocabulary == other.config.vocabulary) return both;
  for (const std::string& table : {config.names.embedding, config.names.head}) both.erase(table + ".weight");
  return both;
}

bool ModelSpec::saves(const WeightSpec& spec) const {
  return !tuning.lora || spec.trained || spec.name.starts_with(LoraConfig::tensor_prefix);
}

std::vector<TokenId> ModelSpec::stop_tokens(std::span<const TokenId> others) const {
  return stop_tokens_of(files, others);
}

std::vector<TokenId> ModelSpec::base_stop_tokens() const { return stop_tokens_of({.base = files.base}, {}); }

void ModelSpec::save_processor(const Path& folder) const { copy_processor_files(files, config, folder); }

void ModelSpec::save_stop_tokens(const Path& folder, std::span<const TokenId> others) const {
  save_generation_config(files, folder, others);
}

std::string ModelSpec::config_fingerprint() const {
  return fmt::format("{:016x}", RandomKey(0).with(canonical_text(config)).bits());
}

std::string ModelSpec::frozen_fingerprint() const { return fingerprint_weights(*this, false); }

std::string ModelSpec::trained_fingerprint() const { return fingerprint_weights(*this, true); }

std::string ModelSpec::fingerprint() const {
  // This kind of object sorts its keys.
  nlohmann::json adapter = tuning.lora ? tuning.lora->json() : Json::object();
  for (const char* key : {"base_model_name_or_path", "revision", "peft_version"}) adapter.erase(key);
  const RandomKey key = RandomKey(0).with(config_fingerprint()).with(adapter.dump());
  return fmt::format("{:016x}", key.with(frozen_fingerprint()).with(trained_fingerprint()).bits());
}

std::string ModelSpec::digest() const {
  std::vector<const WeightSource*> sources;
  for (const Parameter& parameter : model.parameters)
    for_sources(*this, parameter, [&](const std::string&, const WeightSource& source) { sources.push_back(&source); });
  return digest_of(fingerprint(), sources);
}

}  // namespace burnish
