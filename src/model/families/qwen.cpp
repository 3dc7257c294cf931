#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {
namespace {

/// A Llama in which some layers may have a sliding window.
DecoderConfig qwen(const Json& written) {
  const Json json = with_defaults(
      written, {{"num_key_value_heads", 32}, {"max_position_embeddings", 32768}, {"sliding_window", 4096}});
  DecoderConfig config = llama(json);

  const bool has_window = field(json, "use_sliding_window", false) && has(json, "sliding_window");
  for (int64_t i = 0; i < std::ssize(config.layers); ++i) {
    bool slides = has_window && i >= field<int64_t>(json, "max_window_layers", 28);
    if (has(json, "layer_types")) {
      const Json& types = json["layer_types"];
      const bool listed = types.is_array() && types.size() == config.layers.size();
      slides = listed && has_window && types[i] == "sliding_attention";
      if (!slides && !(listed && types[i] == "full_attention")) {
        refuse(json, "layer_types", "full_attention or, with use_sliding_window, sliding_attention for each layer");
      }
    }
    config.layers[i].mlp().bias = false;
    if (slides) config.layers[i].attention().visibility.window = size_field(json, "sliding_window");
  }
  return config;
}

}  // namespace

DecoderConfig qwen2(const Json& json) {
  DecoderConfig config = qwen(json);
  for (LayerConfig& layer : config.layers) {
    layer.attention().qkv_bias = true;
    layer.attention().out_bias = false;
  }
  return config;
}

DecoderConfig qwen3(const Json& json) {
  DecoderConfig config = qwen(with_defaults(json, {{"head_dim", 128}}));
  for (LayerConfig& layer : config.layers) layer.attention().qk_norm = QkNorm::each_head;
  return config;
}

}  // namespace burnish::families
