#include "export/gguf/hyperparameters.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/strings.h"
#include "model/families/rope_fields.h"

namespace burnish::gguf {
namespace {

bool is_close(double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); }

template <class Part>
const Part* mixer_as(const LayerConfig& layer) {
  return std::get_if<Part>(&layer.mixer);
}

bool slides(const LayerConfig& layer) {
  const auto* attention = mixer_as<AttentionConfig>(layer);
  return attention != nullptr && attention->visibility.window != Visibility().window;
}

/// The feed-forward that every token goes through, if the layer has one.
const MlpConfig* dense_part(const LayerConfig& layer) {
  const MixtureConfig* mixture = layer.mixture();
  return mixture == nullptr ? &layer.mlp() : mixture->shared ? &*mixture->shared : nullptr;
}

/// Writes the keys of each part that the model has.
class Describer {
 public:
  Describer(const DecoderConfig& config, const Architecture& architecture, const Warn& warn)
      : config_(config), layers_(config.layers), arch_(architecture), warn_(warn) {}

  Hyperparameters run() && {
    result_.context_length = config_.context_length();
    integer("block_count", std::ssize(layers_));
    integer("embedding_length", config_.width);
    integer("vocab_size", config_.vocabulary);
    number(config_.norm.centred ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon",
           config_.norm.epsilon);
    if (config_.logit_soft_cap != 0) number("final_logit_softcapping", config_.logit_soft_cap);
    const auto* latent = mixer_as<LatentAttentionConfig>(layers_[0]);
    latent != nullptr ? latent_attention(*latent) : attention();
    if (const auto* delta = first_mixer<DeltaNetConfig>()) delta_net(*delta);
    if (const auto* convolution = first_mixer<GatedConvolutionConfig>())
      integer("shortconv.l_cache", convolution->taps);
    feed_forward();
    integer("context_length", result_.context_length);
    return std::move(result_);
  }

 private:
  void set(std::string_view key, Value value) {
    result_.metadata[fmt::format("{}.{}", arch_.name, key)] = std::move(value);
  }
  void integer(std::string_view key, int64_t value) { set(key, static_cast<uint32_t>(value)); }
  void number(std::string_view key, double value) { set(key, static_cast<float>(value)); }

  /// One number where all layers agree, and otherwise a list.
  template <class Of>
  void by_layer(std::string_view key, const Of& of) {
    std::vector<int32_t> values(layers_.size());
    std::ranges::transform(layers_, values.begin(), [&](const auto& layer) { return static_cast<int32_t>(of(layer)); });
    std::ranges::count(values, values[0]) == std::ssize(values) ? integer(key, values[0]) : set(key, values);
  }

  template <class Part>
  [[nodiscard]] const Part* first_mixer() const {
    const auto found = std::ranges::find_if(layers_, mixer_as<Part>);
    return found == layers_.end() ? nullptr : mixer_as<Part>(*found);
  }

  /// Whether that holds for all but every `period`th layer.
  template <class Holds>
  [[nodiscard]] bool skips_every(int64_t period, const Holds& holds) const {
    int64_t place = 0;
    return std::ranges::all_of(layers_, [&](const auto& layer) { return holds(layer) == (++place % period != 0); });
  }

  void attention() {
    arch_.require_that(first_mixer<AttentionConfig>() != nullptr, "no layer with attention");
    const auto is_full = [](const LayerConfig& layer) { return mixer_as<AttentionConfig>(layer) && !slides(layer); };
    const auto found = std::ranges::find_if(layers_, is_full);
    const AttentionConfig& full = found == layers_.end() ? *first_mixer<AttentionConfig>() : found->attention();
    arch_.require_that(!arch_.heads_fill_width || full.heads * full.head_width == config_.width,
                       "heads that are together not as wide as hidden_size");
    integer("attention.head_count", full.heads);
    by_layer("attention.head_count_kv", [&](const LayerConfig& layer) {
      if (const auto* own = mixer_as<AttentionConfig>(layer)) return own->kv_heads;
      return mixer_as<GatedConvolutionConfig>(layer) ? 0 : full.kv_heads;
    });
    integer("attention.key_length", full.head_width);
    integer("attention.value_length", full.head_width);
    if (full.rope) rope(*full.rope);
    if (arch_.name == "gemma2") {
      arch_.require_that(full.soft_cap != 0 && config_.logit_soft_cap != 0, "scores or logits without a soft cap");
      number("attn_logit_softcapping", full.soft_cap);
    }
    if (arch_.name == "smollm3") {
      arch_.require_that(skips_every(4, [](const LayerConfig& layer) { return layer.attention().rope.has_value(); }),
                         "other layers without RoPE than every fourth");
    }
    scales(full);
    arch_.name == "gemma4" ? gemma4_layers() : windows();
  }

  void scales(const AttentionConfig& full) {
    if (arch_.name == "granite") {
      number("attention.scale", full.scale);
      number("embedding_scale", config_.embedding_scale);
      number("residual_scale", layers_[0].residual_scale);
      number("logit_scale", 1 / config_.logit_scale);
      return;
    }
    const bool by_width = std::ssize(layers_) == arch_.depth_scaled_by_width;
    const double usual =
        arch_.name == "gemma4" ? 1 : 1 / std::sqrt(by_width ? config_.width / full.heads : full.head_width);
    for (const LayerConfig& layer : layers_) {
      const auto* own = mixer_as<AttentionConfig>(layer);
      arch_.require_that(own == nullptr || is_close(own->scale, usual), "an unusual scale of attention's scores");
    }
  }

  void windows() {
    const auto sliding = std::ranges::find_if(layers_, slides);
    const bool has_window = sliding != layers_.end();
    if (arch_.window_period > 0 && (has_window || arch_.name != "olmo2")) {
      arch_.require_that(skips_every(arch_.window_period, slides),
                         fmt::format("another pattern of sliding windows than {} layers with one and 1 without",
                                     arch_.window_period - 1));
      integer("attention.sliding_window", sliding->attention().visibility.window);
      return;
    }
    // Phi's key is one that older releases need, with 0 for no window.
    if (arch_.name == "phi3") integer("attention.sliding_window", 0);
    if (!has_window || sliding->attention().visibility.window >= result_.context_length) return;
    result_.context_length = sliding->attention().visibility.window;
    warn_(fmt::format("llama.cpp runs {} without its sliding window, so the file's context is that window: {}.",
                      arch_.model_type, counted(result_.context_length, "token")));
  }

  void gemma4_layers() {
    std::vector<bool> pattern(layers_.size());
    std::transform(layers_.begin(), layers_.end(), pattern.begin(), slides);
    set("attention.sliding_window_pattern", pattern);
    const auto sliding = std::ranges::find_if(layers_, slides);
    arch_.require_that(sliding != layers_.end(), "no layer with a sliding window");
    integer("attention.sliding_window", sliding->attention().visibility.window);
    for (const char* key : {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"})
      integer(key, sliding->attention().head_width);
    const auto reuses_kv = [](const LayerConfig& layer) { return layer.attention().names.qkv.size() == 1; };
    const int64_t reusing = std::ranges::count_if(layers_, reuses_kv);
    integer("attention.shared_kv_layers", reusing);
    for (const LayerConfig& layer : layers_) {
      const AttentionConfig& own = layer.attention();
      arch_.require_that(own.head_width == (slides(layer) ? *sliding : layers_.back()).attention().head_width,
                         "heads of different widths in layers of one type");
      arch_.require_that(!reuses_kv(layer) || own.kv_layer == std::ssize(layers_) - reusing - (slides(layer) ? 2 : 1),
                         "shared keys and values that do not come from the last two layers that have any");
    }
    const auto& own_tables = config_.layer_embeddings;
    arch_.require_that(!own_tables || own_tables->vocabulary == config_.vocabulary,
                       "per-layer embeddings for another number of tokens than vocab_size");
    integer("embedding_length_per_layer_input", own_tables ? own_tables->width : 0);
  }

  void latent_attention(const LatentAttentionConfig& latent) {
    arch_.require_that(latent.is_interleaved, "latent attention without rope_interleave");
    // llama.cpp takes a model of this depth for DeepSeek-V2-Lite.
    arch_.require_that(latent.query_rank == 0 || (layers_.size() != 26 && layers_.size() != 27),
                       "q_lora_rank at a depth of 26 or 27 layers");
    // It caches the narrow vector as one head that all share.
    integer("attention.head_count", latent.heads);
    integer("attention.head_count_kv", 1);
    integer("attention.key_length", latent.kv_rank + latent.turned_width);
    integer("attention.value_length", latent.kv_rank);
    integer("attention.key_length_mla", latent.own_width + latent.turned_width);
    integer("attention.value_length_mla", latent.value_width);
    integer("attention.q_lora_rank", latent.query_rank);
    integer("attention.kv_lora_rank", latent.kv_rank);
    rope(latent.rope);
  }

  void delta_net(const DeltaNetConfig& delta) {
    arch_.require_that(delta.shape.key_width == delta.shape.value_width,
                       "a linear_key_head_dim that is not its linear_value_head_dim");
    const int64_t period = std::ranges::find_if(layers_, mixer_as<AttentionConfig>) - layers_.begin() + 1;
    arch_.require_that(
        skips_every(period, [](const auto& layer) { return mixer_as<DeltaNetConfig>(layer) != nullptr; }),
        "attention at uneven intervals");
    integer("full_attention_interval", period);
    integer("ssm.conv_kernel", delta.taps);
    integer("ssm.state_size", delta.shape.key_width);
    integer("ssm.group_count", delta.shape.key_heads);
    integer("ssm.time_step_rank", delta.shape.value_heads);
    integer("ssm.inner_size", delta.shape.values());
    if (delta.is_fused) return;
    // Qwen3.5 deals RoPE's pairs in turn to three axes, which text moves alike.
    const auto pairs = static_cast<int32_t>(first_mixer<AttentionConfig>()->rope->frequencies_J.size(0));
    set("rope.dimension_sections", std::vector<int32_t>{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0});
  }

  /// Of the layers without a window.
  void rope(const Rope& own) {
    const Json& by_type = member(config_.json, "rope_parameters");
    const bool has_types = has(by_type, "full_attention");
    const auto settings_of = [&](const char* type) { return rope_parameters({{"rope_parameters", by_type[type]}}); };
    const Json settings = has_types ? settings_of("full_attention") : rope_parameters(config_.json);
    const auto kind = field<std::string>(settings, "rope_type");
    const auto base = field<double>(settings, "rope_theta");
    const int64_t pairs = own.frequencies_J.size(0);
    integer("rope.dimension_count", 2 * pairs);
    number("rope.freq_base", base);
    if (has_types) {
      const Json sliding = settings_of("sliding_attention");
      arch_.require_that(sliding["rope_type"] == "default" && (arch_.has_window_rope || sliding["rope_theta"] == base),
                         "those RoPE settings for its layers with a sliding window");
      if (arch_.has_window_rope) number("rope.freq_base_swa", field<double>(sliding, "rope_theta"));
    }
    if (own.query_growth != 0) number("attention.temperature_scale", own.query_growth);
    if (own.query_growth != 0 || kind == "yarn" || kind == "longrope")
      integer("rope.scaling.original_context_length", own.original_context);

    const auto divisors = [&](const Tensor& frequencies_J) {
      // A pair that stands still has no finite divisor.
      return (at::pow(base, at::arange(pairs, at::kFloat) / -pairs) / frequencies_J).clamp_max(1e30);
    };
    if (kind == "longrope") {
      number("rope.scaling.attn_factor", own.amplitude);
      result_.rope_factors = {{"rope_factors_short.weight", divisors(own.frequencies_J)},
                              {"rope_factors_long.weight", divisors(own.long_frequencies_J)}};
    } else if (kind == "yarn") {
      yarn(own, settings);
    } else if (kind == "llama3" || arch_.name == "gemma4") {
      arch_.require_that(arch_.has_rope_factors, fmt::format("the RoPE scaling {}", in_quotes(kind)));
      result_.rope_factors = {{"rope_freqs.weight", divisors(own.frequencies_J)}};
    } else if (kind == "linear") {
      set("rope.scaling.type", kind);
      number("rope.scaling.factor", field<double>(settings, "factor"));
    }
  }

  void yarn(const Rope& own, const Json& settings) {
    arch_.require_that(!arch_.has_window_rope, "the RoPE scaling \"yarn\"");
    arch_.require_that(field(settings, "beta_fast", 32.0) == 32 && field(settings, "beta_slow", 1.0) == 1,
                       "YaRN with another beta_fast than 32, or another beta_slow than 1");
    if (!field(settings, "truncate", true))
      warn_("llama.cpp ends YaRN's ramp at whole channels, where this model does not. Some turn a little differently.");
    const double factor = field(settings, "factor",
                                static_cast<double>(config_.max_positions) / static_cast<double>(own.original_context));
    set("rope.scaling.type", std::string("yarn"));
    number("rope.scaling.factor", factor);
    if (arch_.name == "deepseek2") {
      const double weight = field(settings, "mscale_all_dim", 0.0);
      arch_.require_that(weight == 1 && is_close(own.amplitude, 1), "YaRN whose mscale or mscale_all_dim is not 1");
      number("rope.scaling.yarn_log_multiplier", 0.1 * weight);
      return;
    }
    // llama.cpp applies YaRN's usual amplitude by itself.
    const double usual = 1 + 0.1 * std::log(factor);
    if (is_close(own.amplitude, usual)) return;
    number("rope.scaling.attn_factor", own.amplitude / usual);
  }

  void feed_forward() {
    for (const LayerConfig& layer : layers_) {
      const MlpConfig* mlp = dense_part(layer);
      arch_.require_that(mlp == nullptr || mlp->activation == arch_.activation, "an unusual activation");
    }
    const auto is_sparse = [](const LayerConfig& layer) { return layer.mixture() != nullptr; };
    const auto sparse = std::ranges::find_if(layers_, is_sparse);
    if (arch_.name == "gemma4") {
      by_layer("feed_forward_length", [](const LayerConfig& layer) { return dense_part(layer)->width; });
    } else {
      integer("feed_forward_length",
              sparse == layers_.begin() ? sparse->mixture()->expert_width : layers_[0].mlp().width);
    }
    const bool needs_experts = arch_.name.ends_with("moe") || is_among(arch_.name, {"qwen3next", "deepseek2"});
    arch_.require_that(sparse != layers_.end() || !needs_experts, "no layer with experts");
    if (sparse == layers_.end()) return;
    const MixtureConfig& mixture = *sparse->mixture();
    const bool may_start_dense = mixture.router.is_sigmoid;
    arch_.require_that(std::all_of(may_start_dense ? sparse : layers_.begin(), layers_.end(), is_sparse),
                       "dense layers among those with experts");
    if (may_start_dense) integer("leading_dense_block_count", sparse - layers_.begin());
    experts(mixture);
  }

  void experts(const MixtureConfig& mixture) {
    const RouterConfig& router = mixture.router;
    integer("expert_count", mixture.experts);
    integer("expert_used_count", router.choices);
    integer("expert_feed_forward_length", mixture.expert_width);
    arch_.require_that(arch_.renormalises.value_or(router.renormalised) == router.renormalised,
                       fmt::format("norm_topk_prob set to {}", router.renormalised));
    if (!mixture.shared_gate.empty()) integer("expert_shared_feed_forward_length", mixture.shared->width);
    if (arch_.name == "gpt-oss") {
      arch_.require_that(is_close(mixture.gating.limit, 7) && is_close(mixture.gating.gain, 1.702),
                         "another swiglu_limit than 7, or another swiglu_alpha than 1.702");
    }
    if (!router.is_sigmoid) return;
    constexpr int64_t sigmoid = 2;
    integer("expert_gating_func", sigmoid);
    integer("expert_shared_count", mixture.shared->width / mixture.expert_width);
    number("expert_weights_scale", router.scale);
    set("expert_weights_norm", router.renormalised);
    // A choice of all groups is no choice, and llama.cpp refuses it.
    if (router.chosen_groups == router.groups) return;
    integer("expert_group_count", router.groups);
    integer("expert_group_used_count", router.chosen_groups);
  }

  const DecoderConfig& config_;
  const std::vector<LayerConfig>& layers_;
  const Architecture& arch_;
  const Warn& warn_;
  Hyperparameters result_;
};

}  // namespace

Hyperparameters hyperparameters(const DecoderConfig& config, const Architecture& architecture, const Warn& warn) {
  return Describer(config, architecture, warn).run();
}

}  // namespace burnish::gguf
