#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/config.h"

namespace burnish::families {

/// The classes that transformers has for one model type.
struct Classes {
  std::string_view model_type;
  std::string_view language_model;
  /// Empty for an encoder-decoder.
  std::string_view classifier;
  /// False when that name follows transformers' pattern, but only Burnish has such a model.
  bool has_classifier = true;
};

struct Family {
  Classes classes;
  /// Reads config.json with the defaults that transformers gives it.
  DecoderConfig (*read)(const Json&);
  /// The default of "pad_token_id".
  std::optional<int> pad;
  /// Those of the keys that announce rare features which it reads. A config that sets another is refused.
  std::vector<std::string_view> features;
};

/// A model that keeps a family's config under "text_config", beside towers for images or sound.
struct Multimodal {
  Classes classes;
  /// The model type of a "text_config" that names none.
  std::string_view usual_text_type;
  /// The modules that Burnish does not run.
  std::vector<std::string_view> towers;
  /// See ModuleNames.
  std::vector<std::pair<std::string, std::string>> published;
  /// As in Family. Some of these classes leave out what the family's own does, such as a cap on the logits.
  std::vector<std::string_view> features;
};

const std::vector<Family>& all();
const std::vector<Multimodal>& multimodal();

/// Llama's layers, with no RoPE yet and whatever "hidden_act" is. Most families start from these.
DecoderConfig llama_layers(const Json& json);

/// Gives experts to the layers that have them in a Qwen. A shared expert's size is read if the config has its key.
void read_qwen_experts(const Json& json, DecoderConfig& config);

DecoderConfig llama(const Json& json);
DecoderConfig mistral(const Json& written);
DecoderConfig ministral3(const Json& written);
DecoderConfig mixtral(const Json& written);
DecoderConfig qwen2(const Json& json);
DecoderConfig qwen3(const Json& json);
DecoderConfig qwen2_moe(const Json& written);
DecoderConfig qwen3_moe(const Json& written);
DecoderConfig qwen3_next(const Json& written);
DecoderConfig qwen3_5(const Json& written);
DecoderConfig qwen3_5_moe(const Json& written);
DecoderConfig deepseek_v3(const Json& written);
DecoderConfig glm4_moe(const Json& written);
DecoderConfig glm4_moe_lite(const Json& written);
DecoderConfig gemma4(const Json& written);
DecoderConfig lfm2(const Json& written);
DecoderConfig gemma2(const Json& written);
DecoderConfig gemma3(const Json& written);
DecoderConfig phi3(const Json& written);
DecoderConfig smollm3(const Json& written);
DecoderConfig olmo2(const Json& written);
DecoderConfig olmo3(const Json& written);
DecoderConfig granite(const Json& json);
DecoderConfig gpt_oss(const Json& written);
DecoderConfig gpt2(const Json& json);
DecoderConfig bart(const Json& written);

}  // namespace burnish::families
