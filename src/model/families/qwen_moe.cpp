#include <algorithm>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

void read_qwen_experts(const Json& json, DecoderConfig& config) {
  if (json["num_experts"] == 0) return;
  config.balance_weight = read_balance_weight(json);
  MixtureConfig mixture = read_mixture(json, 8);
  mixture.module = "mlp";
  mixture.expert = {"gate_proj", "up_proj", "down_proj"};
  mixture.expert_width = size_field(json, "moe_intermediate_size", 768);
  mixture.router.renormalised = field(json, "norm_topk_prob", false);
  if (has(json, "shared_expert_intermediate_size")) {
    mixture.shared = {.inputs = {"mlp.shared_expert.gate_proj", "mlp.shared_expert.up_proj"},
                      .down = "mlp.shared_expert.down_proj",
                      .width = size_field(json, "shared_expert_intermediate_size")};
    mixture.shared_gate = "mlp.shared_expert_gate";
  }

  const Json dense = has(json, "mlp_only_layers") ? json["mlp_only_layers"] : Json::array();
  if (!dense.is_array() || !std::all_of(dense.begin(), dense.end(), [](const Json& i) { return i.is_number(); })) {
    refuse(json, "mlp_only_layers", "a list of layer numbers");
  }
  const int64_t step = size_field(json, "decoder_sparse_step", 1);
  for (int64_t i = 0; i < std::ssize(config.layers); ++i) {
    if ((i + 1) % step == 0 && std::find(dense.begin(), dense.end(), i) == dense.end())
      config.layers[i].feed_forward = mixture;
  }
}

DecoderConfig qwen2_moe(const Json& written) {
  const Json json = with_defaults(with_expert_count(written, 60), {{"num_key_value_heads", 16},
                                                                   {"max_position_embeddings", 32768},
                                                                   {"sliding_window", 4096},
                                                                   {"num_experts_per_tok", 4},
                                                                   {"moe_intermediate_size", 1408},
                                                                   {"shared_expert_intermediate_size", 5632}});
  DecoderConfig config = llama(json);
  config.json = json;
  for (LayerConfig& layer : config.layers) {
    layer.mlp().bias = false;
    layer.attention().qkv_bias = field(json, "qkv_bias", true);
    layer.attention().out_bias = false;
  }
  if (field(json, "use_sliding_window", false)) {
    const auto last = field<int64_t>(json, "max_window_layers", 28);
    read_windows(json, config, [&](int64_t layer) { return layer % 2 == 0 && layer < last; });
  }
  read_qwen_experts(json, config);
  return config;
}

DecoderConfig qwen3_moe(const Json& written) {
  Json json = with_defaults(with_expert_count(written, 128),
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
  // Some configs have this key, but the family has no shared expert.
  json.erase("shared_expert_intermediate_size");
  read_qwen_experts(json, config);
  return config;
}

}  // namespace burnish::families
