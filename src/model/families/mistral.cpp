#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

DecoderConfig mistral(const Json& written) {
  const Json json = with_defaults(
      written, {{"num_key_value_heads", 8}, {"max_position_embeddings", 131072}, {"sliding_window", 4096}});
  if (has(json, "layer_types")) refuse(json, "layer_types", "one sliding window for all layers");

  DecoderConfig config = llama(json);
  config.attention.qkv_bias = config.attention.out_bias = config.feed_forward_bias = false;
  if (has(json, "sliding_window")) {
    for (LayerConfig& layer : config.layers) layer.visibility.window = size_field(json, "sliding_window");
  }
  return config;
}

}  // namespace burnish::families
