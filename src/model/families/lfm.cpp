#include <algorithm>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {
namespace {

int64_t lfm_mlp_width(const Json& json) {
  const int64_t named = size_field(json, has(json, "block_ff_dim") ? "block_ff_dim" : "intermediate_size", 12288);
  if (!field(json, "block_auto_adjust_ff_dim", true)) return named;
  const int64_t two_thirds = 2 * named / 3;
  if (!has(json, "block_ffn_dim_multiplier")) return two_thirds;
  const int64_t unit = size_field(json, "block_multiple_of", 256);
  const double scaled = positive_field(json, "block_ffn_dim_multiplier", 1) * static_cast<double>(two_thirds);
  return (static_cast<int64_t>(std::min(scaled, 1e9)) + unit - 1) / unit * unit;
}

}  // namespace

DecoderConfig lfm2(const Json& written) {
  const Json json = with_defaults(written, {{"num_key_value_heads", 8},
                                            {"max_position_embeddings", 128'000},
                                            {"rope_theta", 1e6},
                                            {"block_ffn_dim_multiplier", 1.0}});
  Json as_llama = json;
  as_llama.update({{"intermediate_size", lfm_mlp_width(json)},
                   {"rms_norm_eps", field(json, "norm_eps", 1e-5)},
                   {"tie_word_embeddings", field(json, "tie_embedding", field(json, "tie_word_embeddings", true))}});
  for (const char* key : {"attention_bias", "mlp_bias", "attention_dropout"}) as_llama.erase(key);
  DecoderConfig config = llama(as_llama);
  config.json = json;
  config.names.final_norm = "model.embedding_norm";
  const GatedConvolutionConfig convolution{"conv", taps_field(json, "conv_L_cache", 3),
                                           field(json, "conv_bias", false)};
  const Json& attending = member(json, "full_attn_idxs");
  const std::vector<bool> convolves = layers_of_type(json, config, "conv", [&](int64_t layer) {
    return attending.is_array() && std::find(attending.begin(), attending.end(), layer) == attending.end();
  });
  for (size_t i = 0; i < config.layers.size(); ++i) {
    LayerConfig& layer = config.layers[i];
    layer.mixer_norms = {.before = "operator_norm"};
    layer.feed_forward_norms = {.before = "ffn_norm"};
    layer.mlp().inputs = {"feed_forward.w1", "feed_forward.w3"};
    layer.mlp().down = "feed_forward.w2";
    layer.attention().qk_norm = QkNorm::each_head;
    layer.attention().names = {layer.attention().names.qkv, "self_attn.out_proj", "self_attn.q_layernorm",
                               "self_attn.k_layernorm"};
    if (convolves[i]) layer.mixer = convolution;
  }
  return config;
}

}  // namespace burnish::families
