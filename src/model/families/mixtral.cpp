#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

DecoderConfig mixtral(const Json& written) {
  const Json json = with_defaults(with_expert_count(written, 8),
                                  {{"rms_norm_eps", 1e-5}, {"rope_theta", 1e6}, {"sliding_window", nullptr}});
  DecoderConfig config = mistral(json);
  config.json = json;
  config.names.mixture = "block_sparse_moe";
  config.names.expert = {"w1", "w3", "w2"};

  config.mixture = read_mixture(json, 2);
  config.mixture.expert_width = config.feed_forward_width;
  config.mixture.renormalised = true;
  config.mixture.jitter = rate_field(json, "router_jitter_noise", 0);
  for (LayerConfig& layer : config.layers) layer.sparse = true;
  return config;
}

}  // namespace burnish::families
