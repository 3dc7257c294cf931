#include <algorithm>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

DecoderConfig qwen3_moe(const Json& written) {
  const Json json =
      with_defaults(with_expert_count(written, 128),
                    {{"num_key_value_heads", 4}, {"max_position_embeddings", 32768}, {"sliding_window", 4096}});
  DecoderConfig config = llama(json);
  config.json = json;
  config.names.mixture = "mlp";
  config.names.expert = {"gate_proj", "up_proj", "down_proj"};
  config.feed_forward_bias = false;
  config.attention.qk_norm = true;

  // Unlike in the dense Qwens, a window holds for every layer.
  if (field(json, "use_sliding_window", false) && has(json, "sliding_window")) {
    for (LayerConfig& layer : config.layers) layer.visibility.window = size_field(json, "sliding_window");
  }
  if (json["num_experts"] == 0) return config;

  config.mixture = read_mixture(json, 8);
  config.mixture.expert_width = size_field(json, "moe_intermediate_size", 768);
  config.mixture.renormalised = field(json, "norm_topk_prob", false);

  const Json dense = has(json, "mlp_only_layers") ? json["mlp_only_layers"] : Json::array();
  if (!dense.is_array() || !std::all_of(dense.begin(), dense.end(), [](const Json& i) { return i.is_number(); })) {
    refuse(json, "mlp_only_layers", "a list of layer numbers");
  }
  const int64_t step = size_field(json, "decoder_sparse_step", 1);
  for (int64_t i = 0; i < std::ssize(config.layers); ++i) {
    config.layers[i].sparse = (i + 1) % step == 0 && std::find(dense.begin(), dense.end(), i) == dense.end();
  }
  return config;
}

}  // namespace burnish::families
