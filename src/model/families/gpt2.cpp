#include <cmath>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {
namespace {

ModuleNames gpt2_names() {
  return {.trunk = "transformer.",
          .embedding = "transformer.wte",
          .positions = "transformer.wpe",
          .layers = "transformer.h",
          .final_norm = "transformer.ln_f",
          .head = "lm_head",
          .buffers = {".attn.bias", ".attn.masked_bias"},
          .usual_lora_targets = {"c_attn"}};
}

}  // namespace

DecoderConfig gpt2(const Json& json) {
  const int64_t width = size_field(json, "n_embd");
  const int64_t heads = size_field(json, "n_head");
  require_multiple("n_embd", width, "n_head", heads);

  DecoderConfig config{.names = gpt2_names(),
                       .vocabulary = size_field(json, "vocab_size"),
                       .width = width,
                       .max_positions = size_field(json, "n_positions", 1024),
                       .learned_positions = true,
                       .norm = {.epsilon = field(json, "layer_norm_epsilon", 1e-5), .centred = true},
                       .transposed = true,
                       .tied = field(json, "tie_word_embeddings", true),
                       .embedding_dropout = rate_field(json, "embd_pdrop", 0.1),
                       .residual_dropout = rate_field(json, "resid_pdrop", 0.1)};

  AttentionConfig attention{.names = {.qkv = {"attn.c_attn"}, .out = "attn.c_proj"},
                            .heads = heads,
                            .kv_heads = heads,
                            .head_width = width / heads,
                            .qkv_bias = true,
                            .out_bias = true,
                            .dropout = rate_field(json, "attn_pdrop", 0.1)};
  const MlpConfig mlp{.inputs = {"mlp.c_fc"},
                      .down = "mlp.c_proj",
                      .width = size_field(json, "n_inner", 4 * width),
                      .activation = activation_field(json, "activation_function", "gelu_new"),
                      .gated = false,
                      .bias = true};
  const double scale = field(json, "scale_attn_weights", true) ? 1 / std::sqrt(attention.head_width) : 1;
  const bool by_depth = field(json, "scale_attn_by_inverse_layer_idx", false);
  for (int64_t depth = 1; depth <= depth_field(json, "n_layer"); ++depth) {
    attention.scale = by_depth ? scale / static_cast<double>(depth) : scale;
    config.layers.push_back({attention, mlp, {.before = "ln_1"}, {.before = "ln_2"}});
  }
  return config;
}

}  // namespace burnish::families
