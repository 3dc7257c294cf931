#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

DecoderConfig mistral(const Json& written) {
  const Json json = with_defaults(
      written, {{"num_key_value_heads", 8}, {"max_position_embeddings", 131072}, {"sliding_window", 4096}});
  if (has(json, "layer_types")) refuse(json, "layer_types", "one sliding window for all layers");
  DecoderConfig config = llama(json);
  for (LayerConfig& layer : config.layers) {
    AttentionConfig& attention = layer.attention();
    attention.qkv_bias = attention.out_bias = layer.mlp().bias = false;
    if (has(json, "sliding_window")) attention.visibility.window = size_field(json, "sliding_window");
  }
  return config;
}

DecoderConfig ministral3(const Json& written) {
  Json json = with_defaults(
      written,
      {{"head_dim", 128}, {"max_position_embeddings", 262'144}, {"rms_norm_eps", 1e-5}, {"sliding_window", nullptr}});
  if (!has(json, "rope_parameters")) {
    json["rope_parameters"] = {{"rope_type", "yarn"},
                               {"rope_theta", 1e6},
                               {"factor", 16.0},
                               {"original_max_position_embeddings", 16'384},
                               {"mscale", 1.0},
                               {"mscale_all_dim", 1.0},
                               {"llama_4_scaling_beta", 0.1}};
  }
  DecoderConfig config = mistral(json);
  config.json = json;
  const double growth = field(rope_parameters(json), "llama_4_scaling_beta", 0.0);
  for (LayerConfig& layer : config.layers) layer.attention().rope->query_growth = growth;
  return config;
}

}  // namespace burnish::families
