#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

/// A Llama with the four factors of maximal update parametrisation (Yang et al., 2021).
DecoderConfig granite(const Json& json) {
  DecoderConfig config = llama(json);
  config.embedding_scale = positive_field(json, "embedding_multiplier", 1);
  config.scales_after_embedding = true;
  config.logit_scale = 1 / positive_field(json, "logits_scaling", 1);
  for (LayerConfig& layer : config.layers) {
    layer.attention().scale = positive_field(json, "attention_multiplier", 1);
    layer.residual_scale = positive_field(json, "residual_multiplier", 1);
  }
  return config;
}

}  // namespace burnish::families
