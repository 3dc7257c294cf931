#include <cmath>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {
namespace {

ModuleNames llama_names() {
  return {.trunk = "model.",
          .embedding = "model.embed_tokens",
          .layers = "model.layers",
          .final_norm = "model.norm",
          .head = "lm_head",
          .attention_norm = "input_layernorm",
          .qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
          .query_norm = "self_attn.q_norm",
          .key_norm = "self_attn.k_norm",
          .attention_out = "self_attn.o_proj",
          .feed_forward_norm = "post_attention_layernorm",
          .gate = "mlp.gate_proj",
          .up = "mlp.up_proj",
          .down = "mlp.down_proj",
          .buffers = {"rotary_emb.inv_freq"},
          .usual_lora_targets = {"q_proj", "v_proj"}};
}

}  // namespace

DecoderConfig llama(const Json& json) {
  const auto activation = field<std::string>(json, "hidden_act", "silu");
  if (activation != "silu" && activation != "swish") refuse(json, "hidden_act", "\"silu\"");

  DecoderConfig config{.names = llama_names(),
                       .vocabulary = size_field(json, "vocab_size"),
                       .width = size_field(json, "hidden_size"),
                       .feed_forward_width = size_field(json, "intermediate_size"),
                       .max_positions = size_field(json, "max_position_embeddings", 2048),
                       .norm = {.epsilon = field(json, "rms_norm_eps", 1e-6)},
                       .feed_forward_bias = field(json, "mlp_bias", false),
                       .tied = field(json, "tie_word_embeddings", false)};

  AttentionConfig& attention = config.attention;
  attention.heads = size_field(json, "num_attention_heads");
  attention.kv_heads = size_field(json, "num_key_value_heads", attention.heads);
  attention.head_width = size_field(json, "head_dim", config.width / attention.heads);
  attention.qkv_bias = attention.out_bias = field(json, "attention_bias", false);
  attention.dropout = rate_field(json, "attention_dropout", 0);
  require_multiple("num_attention_heads", attention.heads, "num_key_value_heads", attention.kv_heads);

  config.layers.assign(depth_field(json, "num_hidden_layers"),
                       {.attention_scale = 1 / std::sqrt(attention.head_width)});
  config.rope = read_rope(json, attention.head_width, config.max_positions);
  if (has(json, "pad_token_id")) {
    const auto row = field<int64_t>(json, "pad_token_id");
    config.fixed_embedding_row = row < 0 ? row + config.vocabulary : row;
  }
  return config;
}

}  // namespace burnish::families
