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
  // Unlike in the dense Qwens, a window holds for every layer.
  const bool has_window = field(json, "use_sliding_window", false) && has(json, "sliding_window");
  for (LayerConfig& layer : config.layers) {
    layer.mlp().bias = false;
    layer.attention().qk_norm = QkNorm::each_head;
    if (has_window) layer.attention().visibility.window = size_field(json, "sliding_window");
  }
  if (json["num_experts"] == 0) return config;

  config.balance_weight = read_balance_weight(json);
  MixtureConfig mixture = read_mixture(json, 8);
  mixture.module = "mlp";
  mixture.expert = {"gate_proj", "up_proj", "down_proj"};
  mixture.expert_width = size_field(json, "moe_intermediate_size", 768);
  mixture.router.renormalised = field(json, "norm_topk_prob", false);

  const Json dense = has(json, "mlp_only_layers") ? json["mlp_only_layers"] : Json::array();
  if (!dense.is_array() || !std::all_of(dense.begin(), dense.end(), [](const Json& i) { return i.is_number(); })) {
    refuse(json, "mlp_only_layers", "a list of layer numbers");
  }
  const int64_t step = size_field(json, "decoder_sparse_step", 1);
  for (int64_t i = 0; i < std::ssize(config.layers); ++i) {
    if ((i + 1) % step == 0 && std::find(dense.begin(), dense.end(), i) == dense.end())
      config.layers[i].feed_forward = mixture;
  }
  return config;
}

}  // namespace burnish::families
