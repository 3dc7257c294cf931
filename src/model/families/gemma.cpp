#include <cmath>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {
namespace {

Json with_gemma_defaults(const Json& json, const Json& own) {
  return with_defaults(with_defaults(json, own), {{"hidden_size", 2304},
                                                  {"intermediate_size", 9216},
                                                  {"num_hidden_layers", 26},
                                                  {"num_attention_heads", 8},
                                                  {"num_key_value_heads", 4},
                                                  {"head_dim", 256},
                                                  {"tie_word_embeddings", true},
                                                  {"sliding_window", 4096}});
}

/// Has norms on both sides of each branch, and a window in all but every `period`th layer.
DecoderConfig gemma(const Json& json, int64_t period) {
  DecoderConfig config = llama_layers(json);
  config.json = json;
  config.norm.gain_offset = 1;
  config.embedding_scale = std::sqrt(config.width);
  config.logit_soft_cap = positive_field(json, "final_logit_softcapping", 0);
  for (LayerConfig& layer : config.layers) {
    layer.mixer_norms.after = "post_attention_layernorm";
    layer.feed_forward_norms = {"pre_feedforward_layernorm", "post_feedforward_layernorm"};
    layer.attention().scale = 1 / std::sqrt(positive_field(json, "query_pre_attn_scalar", 256));
    layer.mlp().activation = activation_field(json, "hidden_activation", "gelu_pytorch_tanh");
    layer.mlp().bias = false;
  }
  read_windows(json, config, [&](int64_t layer) { return (layer + 1) % period != 0; });
  return config;
}

}  // namespace

DecoderConfig gemma2(const Json& written) {
  const Json json = with_gemma_defaults(written, {{"vocab_size", 256'000},
                                                  {"max_position_embeddings", 8192},
                                                  {"attn_logit_softcapping", 50.0},
                                                  {"final_logit_softcapping", 30.0}});
  DecoderConfig config = gemma(json, 2);
  const Rope rope = read_rope(json, config.layers[0].attention().head_width, config.max_positions);
  for (LayerConfig& layer : config.layers) {
    layer.attention().rope = rope;
    layer.attention().soft_cap = positive_field(json, "attn_logit_softcapping", 0);
  }
  return config;
}

DecoderConfig gemma3(const Json& written) {
  const Json json = with_gemma_defaults(written, {{"vocab_size", 262'208}, {"max_position_embeddings", 131'072}});
  DecoderConfig config = gemma(json, size_field(json, "sliding_window_pattern", 6));
  for (LayerConfig& layer : config.layers) layer.attention().qk_norm = QkNorm::each_head;
  read_rope_by_layer_type(config, 1e6, field(json, "rope_local_base_freq", 1e4));
  config.json["rope_local_base_freq"] = config.json["rope_parameters"]["sliding_attention"]["rope_theta"];
  return config;
}

}  // namespace burnish::families
