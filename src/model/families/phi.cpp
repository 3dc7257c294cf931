#include "model/families/families.h"
#include "model/families/fields.h"

namespace burnish::families {

/// Phi-3, Phi-3.5 and Phi-4.
DecoderConfig phi3(const Json& written) {
  Json json = with_defaults(
      written, {{"max_position_embeddings", 4096}, {"original_max_position_embeddings", 4096}, {"rms_norm_eps", 1e-5}});
  // The published configs name a copy of transformers' own code, which a saved model does not have.
  if (member(member(json, "auto_map"), "AutoModelForCausalLM") == "modeling_phi3.Phi3ForCausalLM")
    json.erase("auto_map");
  // The first releases had other names for LongRoPE.
  if (const Json kind = rope_parameters(json)["rope_type"]; kind == "su" || kind == "yarn")
    json[is_set(json, "rope_scaling") ? "rope_scaling" : "rope_parameters"]["rope_type"] = "longrope";

  require_silu(json);
  DecoderConfig config = llama_layers(json);
  config.json = json;
  config.names.usual_lora_targets = {"qkv_proj"};
  // It has "embd_pdrop" too, which transformers does not apply.
  config.residual_dropout = rate_field(json, "resid_pdrop", 0);
  const Rope rope = read_phi_rope(json, config.layers[0].attention().head_width, config.max_positions);
  for (LayerConfig& layer : config.layers) {
    AttentionConfig& attention = layer.attention();
    attention.names.qkv = {"self_attn.qkv_proj"};
    attention.rope = rope;
    attention.qkv_bias = attention.out_bias = layer.mlp().bias = false;
    if (has(json, "sliding_window")) attention.visibility.window = size_field(json, "sliding_window");
    layer.mlp().inputs = {"mlp.gate_up_proj"};
  }
  return config;
}

}  // namespace burnish::families
