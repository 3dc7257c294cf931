#include <cmath>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

DecoderConfig llama_layers(const Json& json) {
  DecoderConfig config{.names = {.trunk = "model.",
                                 .embedding = "model.embed_tokens",
                                 .layers = "model.layers",
                                 .final_norm = "model.norm",
                                 .head = "lm_head",
                                 .buffers = {"rotary_emb.inv_freq"},
                                 .usual_lora_targets = {"q_proj", "v_proj"}},
                       .vocabulary = size_field(json, "vocab_size"),
                       .width = size_field(json, "hidden_size"),
                       .max_positions = size_field(json, "max_position_embeddings", 2048),
                       .norm = {.epsilon = field(json, "rms_norm_eps", 1e-6)},
                       .tied = field(json, "tie_word_embeddings", false)};
  if (has(json, "pad_token_id")) {
    const auto row = field<int64_t>(json, "pad_token_id");
    config.fixed_embedding_row = row < 0 ? row + config.vocabulary : row;
  }

  AttentionConfig attention{.names = {.qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                                      .out = "self_attn.o_proj",
                                      .query_norm = "self_attn.q_norm",
                                      .key_norm = "self_attn.k_norm"},
                            .heads = size_field(json, "num_attention_heads"),
                            .dropout = rate_field(json, "attention_dropout", 0)};
  attention.kv_heads = size_field(json, "num_key_value_heads", attention.heads);
  attention.head_width = size_field(json, "head_dim", config.width / attention.heads);
  attention.scale = 1 / std::sqrt(attention.head_width);
  attention.qkv_bias = attention.out_bias = field(json, "attention_bias", false);
  require_multiple("num_attention_heads", attention.heads, "num_key_value_heads", attention.kv_heads);

  const MlpConfig mlp{.inputs = {"mlp.gate_proj", "mlp.up_proj"},
                      .down = "mlp.down_proj",
                      .width = size_field(json, "intermediate_size"),
                      .bias = field(json, "mlp_bias", false)};
  config.layers.assign(depth_field(json, "num_hidden_layers"),
                       {attention, mlp, {.before = "input_layernorm"}, {.before = "post_attention_layernorm"}});
  return config;
}

DecoderConfig llama(const Json& json) {
  require_silu(json);
  DecoderConfig config = llama_layers(json);
  const Rope rope = read_rope(json, config.layers[0].attention().head_width, config.max_positions);
  for (LayerConfig& layer : config.layers) layer.attention().rope = rope;
  return config;
}

}  // namespace burnish::families
