#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

DecoderConfig mixtral(const Json& written) {
  const Json json = with_defaults(with_expert_count(written, 8),
                                  {{"rms_norm_eps", 1e-5}, {"rope_theta", 1e6}, {"sliding_window", nullptr}});
  DecoderConfig config = mistral(json);
  config.json = json;
  config.balance_weight = read_balance_weight(json);
  MixtureConfig mixture = read_mixture(json, 2);
  mixture.module = "block_sparse_moe";
  mixture.expert = {"w1", "w3", "w2"};
  mixture.expert_width = config.layers[0].mlp().width;
  mixture.router.renormalised = true;
  mixture.router.jitter = rate_field(json, "router_jitter_noise", 0);
  for (LayerConfig& layer : config.layers) layer.feed_forward = mixture;
  return config;
}

}  // namespace burnish::families
