#include "export/gguf/tensor_map.h"

#include <array>
#include <map>
#include <set>

#include <fmt/format.h>

#include "core/strings.h"
#include "model/layers/layer_embeddings.h"
#include "model/loading/expert_names.h"

namespace burnish::gguf {
namespace {

using View = decltype(Part::view);
using Form = MappedTensor::Form;

Tensor unchanged(const Tensor& x) { return x; }

/// transformers has the channels of a head as two halves, and RoPE pairs them by their places there.
View pairs_side_by_side(int64_t heads) {
  return [heads](const Tensor& x) { return x.unflatten(0, {heads, 2, -1}).transpose(1, 2); };
}

/// transformers has together the value heads that share a key head. llama.cpp cycles through the key heads.
View value_heads_by_turns(const DeltaShape& shape, int64_t axis, int64_t start = 0) {
  return [=](const Tensor& x) {
    return x.slice(axis, start)
        .unflatten(axis, {shape.key_heads, shape.value_heads / shape.key_heads, -1})
        .transpose(axis, axis + 1);
  };
}

class TensorMapper {
 public:
  TensorMapper(const DecoderConfig& config, const std::vector<ModelTensor>& tensors, const Architecture& architecture)
      : config_(config), arch_(architecture) {
    for (const ModelTensor& tensor : tensors) shapes_[tensor.name] = tensor.weight.spec().shape;
  }

  std::vector<MappedTensor> run() && {
    const ModuleNames& names = config_.names;
    copy("token_embd.weight", names.embedding + ".weight");
    if (config_.learned_positions) copy("position_embd.weight", names.positions + ".weight");
    if (config_.layer_embeddings) {
      const std::string trunk = names.embedding.substr(0, names.embedding.rfind('.') + 1);
      copy("per_layer_token_embd.weight", trunk + "embed_tokens_per_layer.weight");
      linear("per_layer_model_proj", LayerEmbeddings::linear_module(config_));
      norm("per_layer_proj_norm", trunk + "per_layer_projection_norm");
    }
    for (layer_ = 0; *layer_ < std::ssize(config_.layers); ++*layer_) add_layer(config_.layers[*layer_]);
    layer_.reset();
    norm(std::string(arch_.final_norm), names.final_norm);
    arch_.require_that(config_.tied || arch_.output != Architecture::Output::never,
                       "a head that differs from its embedding");
    used_.insert(names.head + ".weight");
    if (!config_.tied || arch_.output == Architecture::Output::always) copy("output.weight", names.head + ".weight");
    for (const auto& [name, shape] : shapes_) arch_.require_that(used_.contains(name), "the tensor " + in_quotes(name));
    return std::move(mapped_);
  }

 private:
  /// Within a layer, both tools' names are given from the layer on.
  [[nodiscard]] std::string full_name(const std::string& name) const {
    const bool is_full = !layer_ || name.starts_with(config_.names.layers);
    return is_full ? name : fmt::format("{}.{}.{}", config_.names.layers, *layer_, name);
  }

  [[nodiscard]] std::vector<int64_t> shape_of(const std::string& name) const { return shapes_.at(full_name(name)); }

  void add(const std::string& name, std::vector<int64_t> shape, std::vector<Part> parts, Form form = Form::plain) {
    for (Part& part : parts) used_.insert(part.source = full_name(part.source));
    mapped_.push_back(
        {layer_ ? fmt::format("blk.{}.{}", *layer_, name) : name, std::move(shape), std::move(parts), form, layer_});
  }

  void copy(const std::string& name, const std::string& source, const View& view = unchanged, Form form = Form::plain) {
    add(name, shape_of(source), {{source, view}}, form);
  }

  void bias(const std::string& name, const std::string& module, const View& view = unchanged) {
    if (shapes_.contains(full_name(module + ".bias"))) copy(name + ".bias", module + ".bias", view);
  }

  void linear(const std::string& name, const std::string& module, const View& view = unchanged) {
    const std::vector<int64_t> shape = shape_of(module + ".weight");
    if (config_.transposed) {
      add(name + ".weight", {shape[1], shape[0]}, {{module + ".weight", [](const Tensor& x) { return x.t(); }}});
    } else {
      copy(name + ".weight", module + ".weight", view);
    }
    if (arch_.has_biases || is_among(name, {"attn_q", "attn_k", "attn_v"})) bias(name, module, view);
  }

  void norm(const std::string& name, const std::string& module) {
    if (module.empty()) return;
    copy(name + ".weight", module + ".weight", unchanged, config_.norm.gain_offset == 0 ? Form::plain : Form::plus_one);
    bias(name, module);
  }

  void add_layer(const LayerConfig& layer) {
    norm("attn_norm", layer.mixer_norms.before);
    std::visit([&](const auto& mixer) { add_mixer(mixer); }, layer.mixer);
    norm("post_attention_norm", layer.mixer_norms.after);
    norm(std::string(arch_.feed_forward_norm), layer.feed_forward_norms.before);
    layer.mixture() != nullptr ? add_mixture(*layer.mixture()) : add_mlp(layer.mlp(), "");
    norm("post_ffw_norm", layer.feed_forward_norms.after);
    if (config_.layer_embeddings) {
      linear("inp_gate", "per_layer_input_gate");
      linear("proj", "per_layer_projection");
      norm("post_norm", "post_per_layer_input_norm");
    }
    if (!layer.output_scale.empty()) copy("layer_output_scale.weight", layer.output_scale);
  }

  void add_mixer(const AttentionConfig& attention) {
    const AttentionConfig::Names& names = attention.names;
    const bool is_fused = names.qkv.size() == 1 && !attention.kv_layer;
    const auto turned = [&](int64_t heads) { return arch_.interleaves_rope ? pairs_side_by_side(heads) : unchanged; };
    linear(is_fused ? "attn_qkv" : "attn_q", names.qkv[0], turned(attention.heads));
    if (names.qkv.size() > 1) linear("attn_k", names.qkv[1], turned(attention.kv_heads));
    if (names.qkv.size() > 2) linear("attn_v", names.qkv[2]);
    linear("attn_output", names.out);
    if (!names.sinks.empty()) copy("attn_sinks.weight", names.sinks + ".sinks");
    if (attention.qk_norm == QkNorm::none) return;
    norm("attn_q_norm", names.query_norm);
    if (names.qkv.size() > 1) norm("attn_k_norm", names.key_norm);
  }

  void add_mixer(const LatentAttentionConfig& latent) {
    const std::string in = latent.module + ".";
    if (latent.query_rank > 0) {
      linear("attn_q_a", in + "q_a_proj");
      norm("attn_q_a_norm", in + "q_a_layernorm");
      linear("attn_q_b", in + "q_b_proj");
    } else {
      linear("attn_q", in + "q_proj");
    }
    linear("attn_kv_a_mqa", in + "kv_a_proj_with_mqa");
    norm("attn_kv_a_norm", in + "kv_a_layernorm");
    // llama.cpp takes each head's queries to the narrow vector, in place of making keys from that.
    const int64_t heads = latent.heads;
    const int64_t own = latent.own_width;
    const View keys = [=](const Tensor& x) { return x.unflatten(0, {heads, -1}).slice(1, 0, own).mT(); };
    const View values = [=](const Tensor& x) { return x.unflatten(0, {heads, -1}).slice(1, own); };
    add("attn_k_b.weight", {heads, latent.kv_rank, own}, {{in + "kv_b_proj.weight", keys, false}});
    add("attn_v_b.weight", {heads, latent.value_width, latent.kv_rank}, {{in + "kv_b_proj.weight", values, false}});
    linear("attn_output", in + "o_proj");
  }

  void add_mixer(const DeltaNetConfig& delta) {
    const std::string in = delta.module + ".";
    const DeltaShape& shape = delta.shape;
    const int64_t channels = 2 * shape.keys() + shape.values();
    const auto of_values = [&](int64_t axis, int64_t start = 0) -> View {
      if (!delta.is_fused) return value_heads_by_turns(shape, axis, start);
      return [=](const Tensor& x) { return x.slice(axis, start); };
    };
    const auto of_channels = [&](const std::string& source) -> std::vector<Part> {
      const View queries_and_keys = [end = 2 * shape.keys()](const Tensor& x) { return x.slice(0, 0, end); };
      return {{source, queries_and_keys}, {source, of_values(0, 2 * shape.keys())}};
    };
    if (delta.is_fused) {
      const auto part = [&](size_t index) -> Part {
        return {in + "in_proj_qkvz.weight", [=](const Tensor& x) {
                  const int64_t values = shape.values() / shape.key_heads;
                  return x.unflatten(0, {shape.key_heads, -1})
                      .split_with_sizes({shape.key_width, shape.key_width, values, values}, 1)[index];
                }};
      };
      add("attn_qkv.weight", {channels, config_.width}, {part(0), part(1), part(2)});
      add("attn_gate.weight", {shape.values(), config_.width}, {part(3)});
      linear("ssm_ba", in + "in_proj_ba");
    } else {
      add("attn_qkv.weight", {channels, config_.width}, of_channels(in + "in_proj_qkv.weight"));
      linear("attn_gate", in + "in_proj_z", of_values(0));
      linear("ssm_beta", in + "in_proj_b", of_values(0));
      linear("ssm_alpha", in + "in_proj_a", of_values(0));
    }
    add("ssm_conv1d.weight", {channels, delta.taps}, of_channels(in + "conv1d.weight"));
    copy("ssm_a", in + "A_log", of_values(0), Form::minus_exponential);
    copy("ssm_dt.bias", in + "dt_bias", of_values(0));
    copy("ssm_norm.weight", in + "norm.weight");
    const bool is_reordered = !delta.is_fused && shape.value_heads != shape.key_heads;
    add("ssm_out.weight", {config_.width, shape.values()},
        {{in + "out_proj.weight", is_reordered ? of_values(1) : unchanged, !is_reordered}});
  }

  void add_mixer(const GatedConvolutionConfig& convolution) {
    const std::string in = convolution.module + ".";
    linear("shortconv.in_proj", in + "in_proj");
    add("shortconv.conv.weight", {config_.width, convolution.taps}, {{in + "conv.weight", unchanged}});
    linear("shortconv.out_proj", in + "out_proj");
  }

  /// A module for both the gate and the up projection is the file's up projection.
  void add_mlp(const MlpConfig& mlp, const std::string& ending) {
    if (mlp.inputs.size() > 1) linear("ffn_gate" + ending, mlp.inputs[0]);
    linear("ffn_up" + ending, mlp.inputs.back());
    linear("ffn_down" + ending, mlp.down);
  }

  void add_mixture(const MixtureConfig& mixture) {
    const ExpertNames names(config_, *layer_);
    linear("ffn_gate_inp", names.router() + (mixture.router_has_scales ? ".proj" : ""));
    if (mixture.router.is_sigmoid) copy("exp_probs_b.bias", names.router() + ".e_score_correction_bias");
    if (mixture.router_has_scales) {
      copy("ffn_gate_inp.scale", names.router() + ".scale");
      copy("ffn_down_exps.scale", names.router() + ".per_expert_scale");
    }
    for (const ExpertPart part : expert_parts) add_experts(names, part);
    norm("pre_ffw_norm_2", mixture.norms.before);
    norm("post_ffw_norm_2", mixture.norms.after);
    norm("ffn_norm", mixture.shared_norms.before);
    norm("post_ffw_norm_1", mixture.shared_norms.after);
    // A shared expert with norms of its own is the layer's dense feed-forward to llama.cpp.
    if (mixture.shared) add_mlp(*mixture.shared, mixture.shared_norms.before.empty() ? "_shexp" : "");
    if (mixture.shared_gate.empty()) return;
    add("ffn_gate_inp_shexp.weight", {config_.width}, {{mixture.shared_gate + ".weight", unchanged, false}});
  }

  void add_experts(const ExpertNames& names, ExpertPart part) {
    const std::string name = std::array{"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"}.at(static_cast<size_t>(part));
    const FusedPlace place = names.fused_place(part);
    const std::string stack = names.fused_parameter(part);
    std::vector<Part> parts;
    if (names.storage() == MixtureConfig::Storage::modules) {
      for (int64_t i = 0; i < names.experts(); ++i)
        parts.push_back({names.module(i, part) + ".weight", unchanged, false});
    } else if (names.storage() == MixtureConfig::Storage::stacks) {
      parts = {{stack, [=](const Tensor& x) { return x.narrow(1, place.first_output, place.outputs); }, false}};
    } else {
      const View by_turns = [=](const Tensor& x) {
        return part == ExpertPart::down ? x : x.slice(1, part == ExpertPart::up ? 1 : 0, std::nullopt, 2);
      };
      parts = {{stack, [=](const Tensor& x) { return by_turns(x.mT()); }, false}};
      add(name + ".bias", {names.experts(), place.outputs}, {{stack + "_bias", by_turns}});
    }
    add(name + ".weight", {names.experts(), place.outputs, place.shape[2]}, std::move(parts));
  }

  const DecoderConfig& config_;
  const Architecture& arch_;
  std::map<std::string, std::vector<int64_t>> shapes_;
  std::set<std::string> used_;
  std::optional<int64_t> layer_;
  std::vector<MappedTensor> mapped_;
};

}  // namespace

Tensor MappedTensor::to_file(const Tensor& values) const {
  return form == Form::plain ? values : form == Form::plus_one ? values + 1 : -values.exp();
}

Tensor MappedTensor::from_file(const Tensor& values) const {
  return form == Form::plain ? values : form == Form::plus_one ? values - 1 : (-values).log();
}

std::vector<MappedTensor> map_tensors(const DecoderConfig& config, const std::vector<ModelTensor>& tensors,
                                      const Architecture& architecture) {
  return TensorMapper(config, tensors, architecture).run();
}

}  // namespace burnish::gguf
