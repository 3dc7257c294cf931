#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {
namespace {

/// Each branch has its norm after it, and none before.
void normalize_as_olmo(DecoderConfig& config) {
  for (LayerConfig& layer : config.layers) {
    layer.mixer_norms = {.after = "post_attention_layernorm"};
    layer.feed_forward_norms = {.after = "post_feedforward_layernorm"};
    layer.attention().qk_norm = QkNorm::all_heads;
    layer.mlp().bias = false;
  }
}

}  // namespace

DecoderConfig olmo2(const Json& written) {
  DecoderConfig config = llama(with_defaults(written, {{"rms_norm_eps", 1e-5}}));
  normalize_as_olmo(config);
  return config;
}

DecoderConfig olmo3(const Json& written) {
  const Json json = with_defaults(written, {{"rms_norm_eps", 1e-5}, {"sliding_window", 4096}});
  require_silu(json);
  DecoderConfig config = llama_layers(json);
  config.json = json;
  normalize_as_olmo(config);
  read_windows(json, config, [](int64_t layer) { return (layer + 1) % 4 != 0; });
  // As in transformers 5, "rope_theta" holds for the layers without a window alone.
  read_rope_by_layer_type(config, 5e5, 5e5);
  return config;
}

}  // namespace burnish::families
