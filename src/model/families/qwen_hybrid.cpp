// Qwen3-Next and Qwen3.5: most layers have a Gated DeltaNet, and the others gated attention.

#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {
namespace {

DecoderConfig qwen_hybrid(const Json& written, bool is_fused) {
  const Json json =
      with_defaults(written, {{"max_position_embeddings", 32768}, {"head_dim", 256}, {"partial_rotary_factor", 0.25}});
  require_silu(json);
  if (!field(json, "attn_output_gate", true)) refuse(json, "attn_output_gate", "gated attention");
  DecoderConfig config = llama_layers(json);
  config.json = json;
  config.norm.gain_offset = 1;
  config.names.towers = {"mtp"};
  const DeltaNetConfig delta{.module = "linear_attn",
                             .shape = {.key_heads = size_field(json, "linear_num_key_heads", 16),
                                       .key_width = size_field(json, "linear_key_head_dim", 128),
                                       .value_heads = size_field(json, "linear_num_value_heads", 32),
                                       .value_width = size_field(json, "linear_value_head_dim", 128)},
                             .taps = taps_field(json, "linear_conv_kernel_dim", 4),
                             .is_fused = is_fused};
  require_multiple("linear_num_value_heads", delta.shape.value_heads, "linear_num_key_heads", delta.shape.key_heads);
  // On text, the three axes of Qwen3.5's multimodal RoPE have the same positions, which makes it the usual one.
  const Rope rope = read_partial_rope(json, config.layers[0].attention().head_width, config.max_positions);
  const int64_t period = size_field(json, "full_attention_interval", 4);
  const std::vector<bool> is_linear =
      layers_of_type(json, config, "linear_attention", [&](int64_t layer) { return (layer + 1) % period != 0; });
  for (size_t i = 0; i < config.layers.size(); ++i) {
    LayerConfig& layer = config.layers[i];
    layer.mlp().bias = false;
    layer.attention().qk_norm = QkNorm::each_head;
    layer.attention().rope = rope;
    layer.attention().gated = true;
    if (is_linear[i]) layer.mixer = delta;
  }
  // Queries and values, in both kinds of layer.
  config.names.usual_lora_targets.emplace_back(is_fused ? "in_proj_qkvz" : "in_proj_qkv");
  return config;
}

}  // namespace

DecoderConfig qwen3_next(const Json& written) {
  const Json json = with_defaults(with_expert_count(written, 512), {{"num_key_value_heads", 2},
                                                                    {"num_experts_per_tok", 10},
                                                                    {"norm_topk_prob", true},
                                                                    {"moe_intermediate_size", 512},
                                                                    {"shared_expert_intermediate_size", 512}});
  DecoderConfig config = qwen_hybrid(json, /*is_fused=*/true);
  read_qwen_experts(json, config);
  return config;
}

DecoderConfig qwen3_5(const Json& written) {
  return qwen_hybrid(with_defaults(written, {{"num_key_value_heads", 4}}), /*is_fused=*/false);
}

DecoderConfig qwen3_5_moe(const Json& written) {
  Json json = with_defaults(
      with_expert_count(written, 256),
      {{"num_key_value_heads", 2}, {"moe_intermediate_size", 512}, {"shared_expert_intermediate_size", 512}});
  DecoderConfig config = qwen_hybrid(with_defaults(json, {{"intermediate_size", 1}}), /*is_fused=*/false);
  if (!json.contains("intermediate_size")) config.json.erase("intermediate_size");
  // transformers reads none of these keys for this family.
  json.update({{"norm_topk_prob", true}, {"mlp_only_layers", nullptr}, {"decoder_sparse_step", 1}});
  size_field(json, "num_experts");
  read_qwen_experts(json, config);
  for (LayerConfig& layer : config.layers) std::get<MixtureConfig>(layer.feed_forward).had_modules = false;
  return config;
}

}  // namespace burnish::families
