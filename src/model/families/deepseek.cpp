// DeepSeek-V3, and GLM, which has its experts.

#include <cmath>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {
namespace {

DecoderConfig with_deepseek_experts(const Json& json, const std::function<bool(int64_t layer)>& is_sparse) {
  require_silu(json);
  if (field<std::string>(json, "scoring_func", "sigmoid") != "sigmoid") refuse(json, "scoring_func", "\"sigmoid\"");
  if (field<std::string>(json, "topk_method", "noaux_tc") != "noaux_tc") refuse(json, "topk_method", "\"noaux_tc\"");
  if (field<int64_t>(json, "moe_layer_freq", 1) != 1) refuse(json, "moe_layer_freq", "1");
  DecoderConfig config = llama_layers(json);
  config.json = json;
  MixtureConfig mixture = read_mixture(with_defaults(json, {{"num_local_experts", json["n_routed_experts"]}}), 8);
  mixture.module = "mlp";
  mixture.expert = {"gate_proj", "up_proj", "down_proj"};
  mixture.expert_width = size_field(json, "moe_intermediate_size");
  mixture.shared = {.inputs = {"mlp.shared_experts.gate_proj", "mlp.shared_experts.up_proj"},
                    .down = "mlp.shared_experts.down_proj",
                    .width = mixture.expert_width * size_field(json, "n_shared_experts", 1)};
  RouterConfig& router = mixture.router;
  router.is_sigmoid = true;
  router.renormalised = field(json, "norm_topk_prob", true);
  router.scale = positive_field(json, "routed_scaling_factor", 1);
  router.groups = size_field(json, "n_group", 1);
  router.chosen_groups = size_field(json, "topk_group", 1);
  require_multiple("n_routed_experts", mixture.experts, "n_group", router.groups);
  const int64_t group = mixture.experts / router.groups;
  if (group < 2 || router.chosen_groups > router.groups || router.chosen_groups * group < router.choices)
    refuse(json, "topk_group", "groups of two experts or more, and enough of them for a token's choices");

  const int64_t depth = std::ssize(config.layers);
  for (int64_t i = 0; i < depth; ++i) {
    config.layers[i].mlp().bias = false;
    if (is_sparse(i)) config.layers[i].feed_forward = mixture;
  }
  // The layers that predict further tokens are numbered on from the model's own.
  const int64_t heads = std::clamp<int64_t>(field<int64_t>(json, "num_nextn_predict_layers", 1), 0, 16);
  for (int64_t i = 0; i < heads; ++i) config.names.towers.push_back("layers." + std::to_string(depth + i));
  return config;
}

void make_attention_latent(const Json& json, DecoderConfig& config) {
  const AttentionConfig usual = config.layers[0].attention();
  LatentAttentionConfig latent{.module = "self_attn",
                               .heads = usual.heads,
                               .query_rank = has(json, "q_lora_rank") ? size_field(json, "q_lora_rank") : 0,
                               .kv_rank = size_field(json, "kv_lora_rank", 512),
                               .own_width = size_field(json, "qk_nope_head_dim"),
                               .turned_width = size_field(json, "qk_rope_head_dim", 64),
                               .value_width = size_field(json, "v_head_dim"),
                               .is_interleaved = field(json, "rope_interleave", true),
                               .bias = usual.qkv_bias,
                               .dropout = usual.dropout};
  if (usual.kv_heads != usual.heads) refuse(json, "num_key_value_heads", "as many as there are heads");
  latent.rope = read_rope(json, latent.turned_width, config.max_positions);
  // Here YaRN's temperature holds for all of a head, and not only for the channels that it turns.
  const Json rope = rope_parameters(json);
  const double stretch = rope["rope_type"] == "default" ? 1 : std::max(field(rope, "factor", 1.0), 1.0);
  const double gain = 1 + 0.1 * field(rope, "mscale_all_dim", 0.0) * std::log(stretch);
  latent.scale = gain * gain / std::sqrt(latent.own_width + latent.turned_width);
  for (LayerConfig& layer : config.layers) layer.mixer = latent;
  config.names.usual_lora_targets = {latent.query_rank > 0 ? "q_b_proj" : "q_proj", "kv_b_proj"};
}

}  // namespace

DecoderConfig deepseek_v3(const Json& written) {
  Json json = with_defaults(written, {{"max_position_embeddings", 4096},
                                      {"moe_intermediate_size", 2048},
                                      {"n_routed_experts", 256},
                                      {"routed_scaling_factor", 2.5},
                                      {"n_group", 8},
                                      {"topk_group", 4},
                                      {"q_lora_rank", 1536},
                                      {"qk_nope_head_dim", 128},
                                      {"v_head_dim", 128}});
  // The published configs name the code that transformers' own was made from, which a saved model does not have.
  if (member(member(json, "auto_map"), "AutoModelForCausalLM") == "modeling_deepseek.DeepseekV3ForCausalLM")
    json.erase("auto_map");
  const auto dense = field<int64_t>(json, "first_k_dense_replace", 3);
  DecoderConfig config = with_deepseek_experts(json, [&](int64_t layer) { return layer >= dense; });
  make_attention_latent(json, config);
  return config;
}

DecoderConfig glm4_moe(const Json& written) {
  const Json json = with_defaults(written, {{"num_key_value_heads", 8},
                                            {"max_position_embeddings", 131'072},
                                            {"rms_norm_eps", 1e-5},
                                            {"partial_rotary_factor", 0.5},
                                            {"moe_intermediate_size", 1408},
                                            {"n_routed_experts", 128}});
  const auto dense = field<int64_t>(json, "first_k_dense_replace", 1);
  DecoderConfig config = with_deepseek_experts(json, [&](int64_t layer) { return layer >= dense; });
  const Rope rope = read_partial_rope(json, config.layers[0].attention().head_width, config.max_positions);
  for (LayerConfig& layer : config.layers) {
    layer.attention().rope = rope;
    layer.attention().out_bias = false;
    if (is_set(json, "use_qk_norm")) layer.attention().qk_norm = QkNorm::each_head;
  }
  return config;
}

DecoderConfig glm4_moe_lite(const Json& written) {
  const Json json = with_defaults(written, {{"max_position_embeddings", 202'752},
                                            {"rms_norm_eps", 1e-5},
                                            {"moe_intermediate_size", 1536},
                                            {"n_routed_experts", 64},
                                            {"num_experts_per_tok", 4},
                                            {"routed_scaling_factor", 1.8},
                                            {"q_lora_rank", 768},
                                            {"qk_nope_head_dim", 192},
                                            {"v_head_dim", 256}});
  const Json& types = member(json, "mlp_layer_types");
  if (!types.is_null() && (!types.is_array() || std::ssize(types) != depth_field(json, "num_hidden_layers")))
    refuse(json, "mlp_layer_types", "dense or sparse for each layer");
  DecoderConfig config = with_deepseek_experts(
      json, [&](int64_t layer) { return types.is_null() ? layer > 0 : types[layer] == "sparse"; });
  make_attention_latent(json, config);
  return config;
}

}  // namespace burnish::families
