#include "model/config.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "model/families/families.h"

namespace burnish {
namespace {

struct Family {
  std::string_view model_type;
  std::string_view architecture;
  DecoderConfig (*read)(const Json&);
  bool has_experts = false;

  /// Empty for a family that makes no reward model.
  [[nodiscard]] std::string classifier() const {
    const size_t end = std::min(architecture.find("ForCausalLM"), architecture.find("LMHeadModel"));
    return end == std::string_view::npos ? "" : fmt::format("{}ForSequenceClassification", architecture.substr(0, end));
  }
};

constexpr std::array known_families = {
    Family{"llama", "LlamaForCausalLM", families::llama},
    Family{"mistral", "MistralForCausalLM", families::mistral},
    Family{"qwen2", "Qwen2ForCausalLM", families::qwen2},
    Family{"qwen3", "Qwen3ForCausalLM", families::qwen3},
    Family{"gpt2", "GPT2LMHeadModel", families::gpt2},
    Family{"mixtral", "MixtralForCausalLM", families::mixtral, true},
    Family{"qwen3_moe", "Qwen3MoeForCausalLM", families::qwen3_moe, true},
    Family{"bart", "BartForConditionalGeneration", families::bart},
};

/// Keys by which a config announces arithmetic that no family here has, or only one with experts.
constexpr std::array foreign_features = {"add_cross_attention",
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

const Family& family_of(const Json& json) {
  const auto type = field<std::string>(json, "model_type");
  const auto* family = std::ranges::find(known_families, type, &Family::model_type);
  const Json architectures = has(json, "architectures") ? json["architectures"] : Json::array();
  if (family == known_families.end()) {
    std::vector<std::string_view> types(known_families.size());
    std::ranges::transform(known_families, types.begin(), &Family::model_type);
    const bool named = architectures.is_array() && !architectures.empty();
    throw InputError(fmt::format("the model type {}{} is not supported.", in_quotes(type),
                                 named ? fmt::format(" ({})", describe(architectures[0])) : ""),
                     fmt::format("Burnish has: {}.", fmt::join(types, ", ")));
  }
  for (const Json& architecture : architectures) {
    // A bare model, as "GPT2Model", has the same layers; its weights decide whether it has a head.
    const std::string name = architecture.is_string() ? architecture.get<std::string>() : "";
    const bool bare = name.ends_with("Model") && family->architecture.starts_with(name.substr(0, name.size() - 5));
    // The first converted Llama checkpoints spelled it so.
    if (name == family->architecture || (!name.empty() && name == family->classifier()) || bare ||
        name == "LLaMAForCausalLM")
      continue;
    throw InputError(fmt::format("the architecture {} is not supported.", describe(architecture)),
                     fmt::format("For this model type, Burnish has {}{}{}.", family->architecture,
                                 family->classifier().empty() ? "" : " and ", family->classifier()));
  }
  return *family;
}

void refuse_foreign_features(const Json& json, const Family& family) {
  for (const std::string_view key : foreign_features) {
    if (family.has_experts && key.ends_with("_experts")) continue;
    if (family.model_type == "bart" && key == "is_encoder_decoder") continue;
    if (is_set(json, key)) {
      throw InputError(fmt::format("\"{}\" is {}, which Burnish does not support.", key, describe(json[key])),
                       "Use a model without that feature.");
    }
  }
  if (json.value("is_causal", Json()) == false || is_set(json, "use_bidirectional_attention")) {
    throw InputError("the config turns causal attention off, which Burnish does not support.",
                     "Use a model in which a token attends only to those before it.");
  }
  const auto is_own = [&](const char* model) { return has(json, "auto_map") && has(json["auto_map"], model); };
  if (is_own("AutoModel") || is_own("AutoModelForCausalLM") || is_own("AutoModelForSequenceClassification")) {
    throw InputError("\"auto_map\" asks for the model's own code, which Burnish never runs.",
                     "If it is the stock architecture all the same, remove that key.");
  }
}

Head head_of(const Json& json, const Family& family) {
  if (!has(json, "architectures") || std::ranges::count(json["architectures"], Json(family.classifier())) == 0) {
    return Head::tokens;
  }
  const int64_t labels = has(json, "id2label") ? std::ssize(json["id2label"]) : field<int64_t>(json, "num_labels", 1);
  if (labels == 1) return Head::score;
  throw InputError(fmt::format("it classifies into {} labels, but a reward model gives one number.", labels),
                   "Use a language model, or a classifier that was made with num_labels 1.");
}

bool is_quantized(const Json& json) {
  if (!is_set(json, "quantization_config")) return false;
  const Json& settings = json["quantization_config"];
  const auto method = field<std::string>(settings, "quant_method", "bitsandbytes");
  if (method == "bitsandbytes" && (is_set(settings, "load_in_4bit") || is_set(settings, "_load_in_4bit"))) return true;
  throw InputError(fmt::format("\"quantization_config\" is {}{}, which Burnish does not support.", in_quotes(method),
                               method == "bitsandbytes" ? " in 8 bits" : ""),
                   "Use the dense model, with --load_in_4bit or --load_in_8bit if need be.");
}

void check_tokens(const DecoderConfig& config, std::span<const TokenId> tokens) {
  if (tokens.empty()) throw InputError("it has no tokens.", "Give it some text.");
  if (const TokenId largest = std::ranges::max(tokens); largest >= config.vocabulary) {
    throw InputError(
        fmt::format("it has the token id {}, but the model's \"vocab_size\" is {}.", largest, config.vocabulary),
        "Use the tokenizer and the chat template that belong to this model.");
  }
  if (!config.rope && std::ssize(tokens) > config.max_positions) {
    throw InputError(
        fmt::format("it has {} tokens, but the model has only {} positions.", tokens.size(), config.max_positions),
        fmt::format("Shorten it; in training, --max_length {} does that.", config.max_positions));
  }
}

}  // namespace

void DecoderConfig::check_fits(const Example& example) const {
  if (encoder.has_value() == example.source.empty()) {
    throw InputError("an encoder-decoder and a model without an encoder cannot read the same rows.",
                     "Use models of one kind.");
  }
  if (encoder) check_tokens(*this, example.source);
  check_tokens(*this, example.tokens);
}

int64_t DecoderConfig::context_length() const {
  const Json scaling = json.value(has(json, "rope_scaling") ? "rope_scaling" : "rope_parameters", Json());
  const auto original = field<double>(scaling, "original_max_position_embeddings", static_cast<double>(max_positions));
  return std::max<int64_t>(max_positions, std::llround(original * field(scaling, "factor", 1.0)));
}

DecoderConfig parse_config(const Json& json) {
  const Family& family = family_of(json);
  refuse_foreign_features(json, family);
  DecoderConfig config = family.read(json);
  config.quantized = is_quantized(json);
  config.saved_vocabulary = config.vocabulary;
  if (config.json.is_null()) config.json = json;
  config.json["architectures"] = Json::array({family.architecture});
  config.initializer_range = field(json, "initializer_range", config.initializer_range);
  config.saved_head = head_of(json, family);
  if (config.saved_head == Head::score) save_as_reward_model(config);
  return config;
}

void save_as_reward_model(DecoderConfig& config) {
  Json& json = config.json;
  json["architectures"] = Json::array({family_of(json).classifier()});
  if (has(json, "id2label") && json["id2label"].size() == 1) return;
  json.erase("num_labels");
  json["id2label"] = {{"0", "LABEL_0"}};
  json["label2id"] = {{"LABEL_0", 0}};
}

std::optional<TokenId> decoder_start_in(const Path& folder) {
  const Path path = folder / "config.json";
  if (!exists(path) || read_json_object(path).value("model_type", Json()) != "bart") return std::nullopt;
  return read_config(folder).encoder->decoder_start;
}

DecoderConfig read_config(const Path& folder) {
  const Path path = folder / "config.json";
  const Json json = read_json_object(path);
  try {
    return parse_config(json);
  } catch (const InputError& error) {
    throw error.at(path.string());
  }
}

Json config_to_save(const DecoderConfig& config, const std::string& dtype) {
  Json json = config.json;
  json.erase("quantization_config");
  json["dtype"] = dtype;
  json["torch_dtype"] = dtype;
  json["tie_word_embeddings"] = config.tied;
  if (config.rope) write_both_rope_forms(json);
  return json;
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
