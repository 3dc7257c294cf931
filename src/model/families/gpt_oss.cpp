#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

DecoderConfig gpt_oss(const Json& written) {
  Json json = with_defaults(with_expert_count(written, 128), {{"head_dim", 64},
                                                              {"num_key_value_heads", 8},
                                                              {"max_position_embeddings", 131'072},
                                                              {"rms_norm_eps", 1e-5},
                                                              {"rope_theta", 150'000},
                                                              {"sliding_window", 128},
                                                              {"attention_bias", true}});
  if (!has(json, "rope_parameters") && !has(json, "rope_scaling")) {
    json["rope_scaling"] = {
        {"rope_type", "yarn"}, {"factor", 32.0}, {"truncate", false}, {"original_max_position_embeddings", 4096}};
  }
  DecoderConfig config = llama(json);
  config.json = json;
  config.balance_weight = read_balance_weight(json);
  read_windows(json, config, [](int64_t layer) { return layer % 2 == 0; });

  MixtureConfig mixture = read_mixture(json, 4);
  mixture.module = "mlp";
  mixture.storage = MixtureConfig::Storage::interleaved_stacks;
  mixture.had_modules = false;
  mixture.expert_width = config.layers[0].mlp().width;
  mixture.gating = {.limit = positive_field(json, "swiglu_limit", 7),
                    .gain = positive_field(json, "swiglu_alpha", 1.702)};
  mixture.router.renormalised = true;
  mixture.router_module = "router";
  mixture.router_bias = true;
  for (LayerConfig& layer : config.layers) {
    layer.attention().names.sinks = "self_attn";
    layer.feed_forward = mixture;
  }
  return config;
}

}  // namespace burnish::families
