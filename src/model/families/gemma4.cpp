#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {
namespace {

/// The config with one layer's own width of heads and count of key-value heads.
Json for_gemma_layer(Json json, int64_t layer, bool slides) {
  if (!json.contains("per_layer_config")) {
    if (slides) return json;
    json["head_dim"] = size_field(json, "global_head_dim", 512);
    if (is_set(json, "attention_k_eq_v") && has(json, "num_global_key_value_heads"))
      json["num_key_value_heads"] = json["num_global_key_value_heads"];
    return json;
  }
  for (const Json by_layer = json["per_layer_config"]; const auto& [number, own] : by_layer.items()) {
    // transformers pads these numbers with zeros.
    if (number.substr(std::min(number.find_first_not_of('0'), number.size() - 1)) != std::to_string(layer)) continue;
    for (const auto& [key, value] : own.items()) {
      if (key != "head_dim" && key != "num_key_value_heads")
        refuse(json, "per_layer_config", "head_dim and num_key_value_heads");
      json[key] = value;
    }
  }
  return json;
}

/// The last layers use the keys and values of the last layer of their type that has any.
void share_gemma_kv(const Json& json, DecoderConfig& config) {
  const int64_t depth = std::ssize(config.layers);
  const int64_t first = depth - std::clamp<int64_t>(field<int64_t>(json, "num_kv_shared_layers", 0), 0, depth);
  for (int64_t i = first; i < depth; ++i) {
    AttentionConfig& attention = config.layers[i].attention();
    int64_t maker = first - 1;
    while (maker >= 0 && config.layers[maker].attention().visibility.window != attention.visibility.window) --maker;
    if (maker < 0) refuse(json, "num_kv_shared_layers", "a layer of each type before those");
    attention.kv_layer = config.layers[maker].attention().kv_layer = maker;
    attention.names.qkv.resize(1);
    if (is_set(json, "use_double_wide_mlp")) config.layers[i].mlp().width *= 2;
    // Published checkpoints have these, though nothing reads them.
    for (const char* module : {"k_proj", "v_proj", "k_norm"})
      config.names.buffers.push_back("layers." + std::to_string(i) + ".self_attn." + module + ".weight");
  }
}

/// Experts run beside each layer's dense feed-forward, and each of the two has norms of its own.
void add_gemma_experts(const Json& json, DecoderConfig& config) {
  const int64_t experts = size_field(json, "num_experts");
  if (experts > 4096) refuse(json, "num_experts", "up to 4096");
  const int64_t choices = size_field(json, "top_k_experts");
  if (choices > experts) refuse(json, "top_k_experts", "up to num_experts");
  if (config.layers[0].mlp().activation == Activation::gelu) refuse(json, "hidden_activation", "gelu_pytorch_tanh");
  for (LayerConfig& layer : config.layers) {
    layer.feed_forward = MixtureConfig{
        .experts = experts,
        .expert_width = size_field(json, "moe_intermediate_size"),
        .router = {.choices = choices, .renormalised = true},
        .shared = layer.mlp(),
        .had_modules = false,
        .storage = MixtureConfig::Storage::stacks,
        .gating = {layer.mlp().activation},
        .router_module = "router",
        .router_has_scales = true,
        .norms = {"pre_feedforward_layernorm_2", "post_feedforward_layernorm_2"},
        .shared_norms = {std::exchange(layer.feed_forward_norms.before, ""), "post_feedforward_layernorm_1"}};
  }
}

}  // namespace

DecoderConfig gemma4(const Json& written) {
  const Json usual_rope = {
      {"sliding_attention", {{"rope_type", "default"}, {"rope_theta", 1e4}}},
      {"full_attention", {{"rope_type", "proportional"}, {"partial_rotary_factor", 0.25}, {"rope_theta", 1e6}}}};
  Json json = with_defaults(written, {{"num_key_value_heads", 4},
                                      {"head_dim", 256},
                                      {"max_position_embeddings", 131'072},
                                      {"tie_word_embeddings", true},
                                      {"sliding_window", 512}});
  if (!has(json, "rope_parameters")) json["rope_parameters"] = usual_rope;
  DecoderConfig config = llama_layers(json);
  config.json = json;
  config.embedding_scale = std::sqrt(config.width);
  config.logit_soft_cap = positive_field(json, "final_logit_softcapping", 0);
  const Activation activation = activation_field(json, "hidden_activation", "gelu_pytorch_tanh");
  if (field<int64_t>(json, "hidden_size_per_layer_input", 256) != 0) {
    config.layer_embeddings = {size_field(json, "vocab_size_per_layer_input", 262'144),
                               size_field(json, "hidden_size_per_layer_input", 256), activation};
  }
  read_windows(json, config, [](int64_t layer) { return (layer + 1) % 6 != 0; });
  config.layers.back().attention().visibility = {};

  std::map<std::pair<bool, int64_t>, Rope> ropes;
  for (int64_t i = 0; LayerConfig& layer : config.layers) {
    AttentionConfig& attention = layer.attention();
    const bool slides = attention.visibility.window != Visibility().window;
    const Json own = for_gemma_layer(json, i++, slides);
    attention.head_width = size_field(own, "head_dim");
    attention.kv_heads = size_field(own, "num_key_value_heads");
    require_multiple("num_attention_heads", attention.heads, "num_key_value_heads", attention.kv_heads);
    const Json& rope = member(json["rope_parameters"], slides ? "sliding_attention" : "full_attention");
    if (!rope.is_object()) refuse(json, "rope_parameters", "settings for sliding_attention and for full_attention");
    const Rope read = read_proportional_rope({{"rope_parameters", rope}}, attention.head_width, config.max_positions);
    attention.rope = ropes.try_emplace({slides, attention.head_width}, read).first->second;
    attention.scale = 1;
    attention.qk_norm = QkNorm::each_head;
    attention.normalises_values = true;
    if (!slides && is_set(json, "attention_k_eq_v")) attention.names.qkv.pop_back();
    layer.mixer_norms.after = "post_attention_layernorm";
    layer.feed_forward_norms = {"pre_feedforward_layernorm", "post_feedforward_layernorm"};
    layer.mlp().activation = activation;
    layer.mlp().bias = false;
    layer.output_scale = "layer_scalar";
  }
  share_gemma_kv(json, config);
  if (is_set(json, "enable_moe_block")) add_gemma_experts(json, config);
  return config;
}

}  // namespace burnish::families
