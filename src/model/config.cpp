#include "model/config.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "model/families/families.h"
#include "model/families/fields.h"
#include "model/loading/quantization_config.h"
#include "model/loading/rope_scaling.h"

namespace burnish {
namespace {

using families::Classes;
using families::Family;
using families::Multimodal;

/// Keys by which a config announces arithmetic that no family here has, or only those that say so.
constexpr std::array rare_features = {"add_cross_attention",
                                      "alibi",
                                      "attention_chunk_size",
                                      "attn_logit_softcapping",
                                      "clip_qkv",
                                      "dual_chunk_attention_config",
                                      "final_logit_softcapping",
                                      "is_encoder_decoder",
                                      "num_experts",
                                      "num_local_experts",
                                      "pruned_heads",
                                      "rope_interleaved"};

/// The entry for a model type, or null.
template <class Entry>
const Entry* find_type(const std::vector<Entry>& entries, const Json& type) {
  const auto is_it = [&](const Entry& entry) { return type == std::string(entry.classes.model_type); };
  const auto found = std::ranges::find_if(entries, is_it);
  return found == entries.end() ? nullptr : &*found;
}

const Family& family_of(const Json& json) {
  const auto type = field<std::string>(json, "model_type");
  if (const Family* family = find_type(families::all(), type)) return *family;
  std::vector<std::string_view> types;
  for (const Family& family : families::all()) types.push_back(family.classes.model_type);
  for (const Multimodal& model : families::multimodal()) types.push_back(model.classes.model_type);
  std::ranges::sort(types);
  const Json& architectures = member(json, "architectures");
  const bool named = architectures.is_array() && !architectures.empty();
  throw InputError(fmt::format("the model type {}{} is not supported.", in_quotes(type),
                               named ? fmt::format(" ({})", describe(architectures[0])) : ""),
                   fmt::format("Burnish has: {}.", fmt::join(types, ", ")));
}

void check_architectures(const Json& json, const Classes& classes) {
  for (const Json& architecture : member(json, "architectures")) {
    // A bare model, as "GPT2Model", has the same layers; its weights decide whether it has a head.
    const std::string name = architecture.is_string() ? architecture.get<std::string>() : "";
    const bool bare = name.ends_with("Model") && classes.language_model.starts_with(name.substr(0, name.size() - 5));
    // The first converted Llama checkpoints spelled it so.
    if (name == classes.language_model || (!name.empty() && name == classes.classifier) || bare ||
        name == "LLaMAForCausalLM")
      continue;
    throw InputError(fmt::format("the architecture {} is not supported.", describe(architecture)),
                     fmt::format("For this model type, Burnish has {}{}{}.", classes.language_model,
                                 classes.classifier.empty() ? "" : " and ", classes.classifier));
  }
}

void refuse_rare_features(const Json& json, std::span<const std::string_view> allowed) {
  for (const std::string_view key : rare_features) {
    if (!is_set(json, key) || std::ranges::count(allowed, key) > 0) continue;
    throw InputError(fmt::format("\"{}\" is {}, which Burnish does not support.", key, describe(json[key])),
                     "Use a model without that feature.");
  }
  // Gemma 4's "vision" concerns only the tokens of images.
  const bool looks_ahead =
      is_set(json, "use_bidirectional_attention") && json["use_bidirectional_attention"] != "vision";
  if (json.value("is_causal", Json()) == false || looks_ahead) {
    throw InputError("the config turns causal attention off, which Burnish does not support.",
                     "Use a model in which a token attends only to those before it.");
  }
}

void refuse_own_code(const Json& json) {
  const auto is_own = [&](const char* model) { return has(json, "auto_map") && has(json["auto_map"], model); };
  if (is_own("AutoModel") || is_own("AutoModelForCausalLM") || is_own("AutoModelForSequenceClassification")) {
    throw InputError("\"auto_map\" asks for the model's own code, which Burnish never runs.",
                     "If it is the stock architecture all the same, remove that key.");
  }
}

Json with_usual_pad(const Json& json) {
  const Family* family = find_type(families::all(), member(json, "model_type"));
  return family != nullptr && family->pad ? families::with_defaults(json, {{"pad_token_id", *family->pad}}) : json;
}

DecoderConfig read_family(const Json& json, const Family& family) {
  refuse_rare_features(json, family.features);
  DecoderConfig config = family.read(with_usual_pad(json));
  if (config.json.is_null()) config.json = with_usual_pad(json);
  return config;
}

/// The language model's config, with what it takes from the one around it.
Json text_config_of(const Json& json, const Multimodal& model) {
  const Json& nested = member(json, "text_config");
  if (!nested.is_object())
    throw InputError("it has no \"text_config\".", "Use the config.json that was published with these weights.");
  Json text = families::with_defaults(nested, {{"model_type", model.usual_text_type}});
  for (const char* key : {"tie_word_embeddings", "dtype", "torch_dtype"}) {
    if (has(json, key)) text[key] = json[key];
  }
  return text;
}

DecoderConfig read_multimodal(const Json& json, const Multimodal& model) {
  const Json text = text_config_of(json, model);
  refuse_rare_features(text, model.features);
  DecoderConfig config = read_family(text, family_of(text));
  config.outer_json = json;
  ModuleNames& names = config.names;
  for (std::string* module : {&names.embedding, &names.layers, &names.final_norm})
    module->insert(names.trunk.size(), "language_model.");
  names.published = model.published;
  names.towers.insert(names.towers.begin(), model.towers.begin(), model.towers.end());
  return config;
}

/// The whole of config.json, as opposed to the language model's part.
Json& top_level(DecoderConfig& config) { return config.outer_json.is_null() ? config.json : config.outer_json; }

Head head_of(const Json& json, const Classes& classes) {
  if (!has(json, "architectures") || std::ranges::count(json["architectures"], Json(classes.classifier)) == 0) {
    return Head::tokens;
  }
  const int64_t labels = has(json, "id2label") ? std::ssize(json["id2label"]) : field<int64_t>(json, "num_labels", 1);
  if (labels == 1) return Head::score;
  throw InputError(fmt::format("it classifies into {} labels, but a reward model gives one number.", labels),
                   "Use a language model, or a classifier that was made with num_labels 1.");
}

const Json& scaling_in(const Json& json) {
  return member(json, has(json, "rope_scaling") ? "rope_scaling" : "rope_parameters");
}

void check_tokens(const DecoderConfig& config, std::span<const TokenId> tokens) {
  if (tokens.empty()) throw InputError("it has no tokens.", "Give it some text.");
  if (const TokenId largest = std::ranges::max(tokens); largest >= config.vocabulary) {
    throw InputError(
        fmt::format("it has the token id {}, but the model's \"vocab_size\" is {}.", largest, config.vocabulary),
        "Use the tokenizer and the chat template that belong to this model.");
  }
  if (config.learned_positions && std::ssize(tokens) > config.max_positions) {
    throw InputError(
        fmt::format("it has {} tokens, but the model has only {} positions.", tokens.size(), config.max_positions),
        fmt::format("Shorten it; in training, --max_length {} does that.", config.max_positions));
  }
}

}  // namespace

void DecoderConfig::check_fits(const Example& example) const {
  if (encoder.has_value() == example.side_input.empty()) {
    throw InputError("an encoder-decoder and a model without an encoder cannot read the same rows.",
                     "Use models of one kind.");
  }
  if (encoder) check_tokens(*this, example.side_input.tokens);
  check_tokens(*this, example.tokens);
}

int64_t DecoderConfig::original_context() const {
  // Gemma 3 counts its linear scaling in "max_position_embeddings", which a Llama does not.
  if (has(member(json, "rope_parameters"), "sliding_attention") && member(scaling_in(json), "rope_type") == "linear")
    return std::llround(static_cast<double>(max_positions) / field(scaling_in(json), "factor", 1.0));
  return std::llround(
      field<double>(scaling_in(json), "original_max_position_embeddings", static_cast<double>(max_positions)));
}

int64_t DecoderConfig::context_length() const {
  const double factor = field(scaling_in(json), "factor", 1.0);
  return std::max<int64_t>(max_positions, std::llround(static_cast<double>(original_context()) * factor));
}

std::optional<int64_t> DecoderConfig::short_context() const {
  for (const LayerConfig& layer : layers) {
    const auto* attention = std::get_if<AttentionConfig>(&layer.mixer);
    if (attention != nullptr && attention->rope && attention->rope->long_frequencies_J.defined())
      return attention->rope->original_context;
  }
  return std::nullopt;
}

DecoderConfig parse_config(const Json& json) {
  const Multimodal* multimodal = find_type(families::multimodal(), member(json, "model_type"));
  const Classes& classes = multimodal != nullptr ? multimodal->classes : family_of(json).classes;
  check_architectures(json, classes);
  DecoderConfig config =
      multimodal != nullptr ? read_multimodal(json, *multimodal) : read_family(json, family_of(json));
  refuse_own_code(top_level(config));
  top_level(config)["architectures"] = Json::array({classes.language_model});
  config.classifier = classes.classifier;
  config.has_classifier = classes.has_classifier;
  config.quantized = read_saved_format(json);
  config.saved_vocabulary = config.vocabulary;
  config.initializer_range = field(json, "initializer_range", config.initializer_range);
  config.saved_head = head_of(json, classes);
  if (config.saved_head == Head::score) save_as_reward_model(config);
  return config;
}

std::optional<TokenId> pad_token_in(const Json& json) {
  const Multimodal* multimodal = find_type(families::multimodal(), member(json, "model_type"));
  const Json text = with_usual_pad(multimodal != nullptr ? text_config_of(json, *multimodal) : json);
  const Json& pad = member(text, "pad_token_id");
  return pad.is_number_integer() ? std::optional(pad.get<TokenId>()) : std::nullopt;
}

void save_as_reward_model(DecoderConfig& config) {
  Json& json = top_level(config);
  json["architectures"] = Json::array({config.classifier});
  if (has(json, "id2label") && json["id2label"].size() == 1) return;
  json.erase("num_labels");
  json["id2label"] = {{"0", "LABEL_0"}};
  json["label2id"] = {{"LABEL_0", 0}};
}

std::optional<TokenId> decoder_start_in(const Path& folder) {
  const Path path = folder / "config.json";
  if (!exists(path)) return std::nullopt;
  const Family* family = find_type(families::all(), read_json_object(path).value("model_type", Json()));
  if (family == nullptr || std::ranges::count(family->features, "is_encoder_decoder") == 0) return std::nullopt;
  return read_config(folder).encoder->decoder_start;
}

DecoderConfig read_config(const Path& folder, const Json& rope_scaling) {
  const Path path = folder / "config.json";
  const Json json = read_json_object(path);
  DecoderConfig config;
  try {
    config = parse_config(json);
  } catch (const InputError& error) {
    throw error.at(path.string());
  }
  return rope_scaling.is_null() ? config : parse_config(with_rope_scaling(json, rope_scaling));
}

Json config_to_save(const DecoderConfig& config, const std::string& dtype) {
  const auto stamped = [&](Json json) {
    json.erase("quantization_config");
    json["dtype"] = dtype;
    json["torch_dtype"] = dtype;
    json["tie_word_embeddings"] = config.tied;
    return json;
  };
  Json text = stamped(config.json);
  if (!config.learned_positions) write_both_rope_forms(text);
  if (config.outer_json.is_null()) return text;
  Json whole = stamped(config.outer_json);
  whole["text_config"] = std::move(text);
  return whole;
}

std::string canonical_text(const DecoderConfig& config) {
  // This kind of object sorts its keys.
  nlohmann::json sorted = config_to_save(config, "");
  for (const char* key : {"_name_or_path", "transformers_version", "use_cache"}) sorted.erase(key);
  return sorted.dump();
}

void write_config(const DecoderConfig& config, const std::string& dtype, const Path& folder) {
  write_json(folder / "config.json", config_to_save(config, dtype));
}

}  // namespace burnish
