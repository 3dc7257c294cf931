#pragma once

#include "model/config.h"

/// Each family reads config.json with the defaults that transformers gives it.
namespace burnish::families {

DecoderConfig llama(const Json& json);
DecoderConfig mistral(const Json& written);
DecoderConfig qwen2(const Json& json);
DecoderConfig qwen3(const Json& json);
DecoderConfig mixtral(const Json& written);
DecoderConfig qwen3_moe(const Json& written);
DecoderConfig gpt2(const Json& json);
DecoderConfig bart(const Json& written);

}  // namespace burnish::families
