#include "export/gguf/architectures.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish::gguf {
namespace {

using Output = Architecture::Output;

Architecture like_llama(std::string_view model_type, std::string_view name) {
  return {.model_type = model_type,
          .name = name,
          .interleaves_rope = true,
          .has_rope_factors = true,
          .has_biases = true,
          .renormalises = true};
}

Architecture like_olmo(std::string_view model_type) {
  return {.model_type = model_type,
          .name = "olmo2",
          .heads_fill_width = true,
          .window_period = 4,
          .output = Output::always};
}

Architecture like_qwen_hybrid(std::string_view model_type, std::string_view name) {
  return {.model_type = model_type, .name = name, .renormalises = true, .feed_forward_norm = "post_attention_norm"};
}

const std::vector<Architecture>& architectures() {
  static const std::vector<Architecture> known = {
      like_llama("llama", "llama"),
      like_llama("mistral", "llama"),
      like_llama("mixtral", "llama"),
      like_llama("ministral3", "mistral3"),
      like_llama("granite", "granite"),
      {.model_type = "smollm3", .name = "smollm3", .interleaves_rope = true},
      {.model_type = "qwen2", .name = "qwen2", .heads_fill_width = true},
      {.model_type = "qwen3", .name = "qwen3"},
      {.model_type = "qwen2_moe",
       .name = "qwen2moe",
       .heads_fill_width = true,
       .renormalises = false,
       .output = Output::always},
      {.model_type = "qwen3_moe", .name = "qwen3moe", .renormalises = true},
      like_qwen_hybrid("qwen3_next", "qwen3next"),
      like_qwen_hybrid("qwen3_5_text", "qwen35"),
      like_qwen_hybrid("qwen3_5_moe_text", "qwen35moe"),
      {.model_type = "lfm2", .name = "lfm2", .heads_fill_width = true, .final_norm = "token_embd_norm"},
      {.model_type = "gemma2",
       .name = "gemma2",
       .window_period = 2,
       .depth_scaled_by_width = 46,
       .activation = Activation::gelu_tanh,
       .output = Output::never},
      {.model_type = "gemma3_text",
       .name = "gemma3",
       .window_period = 6,
       .has_window_rope = true,
       .depth_scaled_by_width = 62,
       .activation = Activation::gelu_tanh},
      {.model_type = "gemma4_text",
       .name = "gemma4",
       .has_rope_factors = true,
       .has_window_rope = true,
       .activation = Activation::gelu_tanh,
       .renormalises = true},
      {.model_type = "gpt_oss",
       .name = "gpt-oss",
       .has_biases = true,
       .window_period = 2,
       .renormalises = true,
       .output = Output::always,
       .feed_forward_norm = "post_attention_norm"},
      {.model_type = "deepseek_v3", .name = "deepseek2"},
      {.model_type = "glm4_moe_lite", .name = "deepseek2"},
      {.model_type = "glm4_moe", .name = "glm4moe", .feed_forward_norm = "post_attention_norm"},
      {.model_type = "phi3", .name = "phi3", .heads_fill_width = true},
      like_olmo("olmo2"),
      like_olmo("olmo3"),
      {.model_type = "gpt2", .name = "gpt2", .has_biases = true, .activation = Activation::gelu_tanh},
  };
  return known;
}

}  // namespace

void Architecture::require_that(bool fits, std::string_view feature) const {
  if (fits) return;
  throw InputError(fmt::format("the model has {}, which llama.cpp's {} does not run.", feature, in_quotes(name)),
                   "Write it for transformers with `burnish merge`, or run it with `burnish serve`.");
}

const Architecture& architecture_of(const DecoderConfig& config) {
  const auto type = field<std::string>(config.json, "model_type");
  const auto found = std::ranges::find(architectures(), type, &Architecture::model_type);
  if (found != architectures().end()) return *found;
  throw InputError(fmt::format("the model's type is {}, which llama.cpp does not run.", in_quotes(type)),
                   "Write it for transformers with `burnish merge`.");
}

}  // namespace burnish::gguf
