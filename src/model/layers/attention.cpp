// Self-attention with grouped queries (Ainslie et al., 2023).

#include "ops/attention.h"

#include "model/layers/parts.h"

namespace burnish {
namespace {

class SelfAttention final : public Mixer {
 public:
  SelfAttention(const AttentionConfig& config, const LayerPlace& place, ModelBuilder& builder)
      : config_(config),
        index_(place.index),
        epsilon_(place.model.norm.epsilon),
        settings_{.scale = config.scale,
                  .visibility = config.visibility,
                  .dropout = builder.dropout(place.module("attention"), config.dropout),
                  .soft_cap = config.soft_cap} {
    const DecoderConfig& model = place.model;
    const AttentionConfig::Names& names = config.names;
    const auto [q, k, v] = widths();
    const std::array apart = {config.gated ? 2 * q : q, k, v};
    for (const std::string& name : names.qkv) {
      const int64_t outputs = is_fused() ? q + k + v : apart.at(qkv_.size());
      qkv_.push_back(builder.linear(place.module(name), {model.width, outputs, config.qkv_bias, model.transposed}));
    }
    output_module = place.module(names.out);
    out_ = builder.linear(output_module, {q, model.width, config.out_bias, model.transposed});
    if (!names.sinks.empty()) sinks_ = builder.parameter(place.module(names.sinks), "sinks", {config.heads});
    if (config.qk_norm == QkNorm::none) return;
    const bool each_head = config.qk_norm == QkNorm::each_head;
    query_norm_ = builder.norm(place.module(names.query_norm), each_head ? config.head_width : q, model.norm);
    if (!reuses())
      key_norm_ = builder.norm(place.module(names.key_norm), each_head ? config.head_width : k, model.norm);
  }

  [[nodiscard]] Tensor forward(const Pass& pass, const Tensor& x_TD, Activations& carried) const override {
    std::vector<Tensor> qkv = project_each(pass, qkv_, x_TD);
    if (is_fused()) qkv = qkv[0].split_with_sizes(widths(), 1);
    const std::vector<Tensor> queries_and_gates =
        config_.gated ? qkv[0].unflatten(1, {config_.heads, 2, -1}).unbind(2) : std::vector<Tensor>();
    const Tensor q_THK = prepared(pass, config_.gated ? queries_and_gates[0].flatten(1) : qkv[0], /*are_queries=*/true);
    const std::vector<Tensor> kv = keys_and_values(pass, qkv, carried);
    const Tensor y_THK = attend(pass, settings_, config_.kv_layer.value_or(index_), q_THK, kv[0], kv[1],
                                sinks_ ? value_of(sinks_) : Tensor());
    return project(pass, out_, (config_.gated ? y_THK * sigmoid(pass, queries_and_gates[1]) : y_THK).flatten(1));
  }

  [[nodiscard]] CachedState state() const override {
    return {.kind = {.window = config_.visibility.window},
            .numbers = 2 * config_.kv_heads * config_.head_width,
            .is_shared = config_.kv_layer.has_value()};
  }

 private:
  [[nodiscard]] bool reuses() const { return config_.kv_layer.value_or(index_) != index_; }
  [[nodiscard]] bool is_fused() const { return config_.names.qkv.size() == 1 && !reuses(); }

  [[nodiscard]] std::vector<Tensor> keys_and_values(const Pass& pass, const std::vector<Tensor>& qkv,
                                                    Activations& carried) const {
    Tensor& shared =
        config_.visibility.window == Visibility().window ? carried.shared_full_kv : carried.shared_window_kv;
    if (reuses()) return shared.unbind();
    const Tensor v_TGK = in_heads(qkv.back());
    std::vector<Tensor> kv = {prepared(pass, qkv[1], /*are_queries=*/false),
                              config_.normalises_values ? to_unit_scale(pass, epsilon_, v_TGK) : v_TGK};
    if (config_.kv_layer) shared = at::stack(kv);
    return kv;
  }

  [[nodiscard]] Tensor in_heads(const Tensor& x) const { return x.unflatten(1, {-1, config_.head_width}); }

  /// Queries or keys in heads, after their norm and their rotation where the layer has those.
  [[nodiscard]] Tensor prepared(const Pass& pass, const Tensor& x, bool are_queries) const {
    const Norm& norm = are_queries ? query_norm_ : key_norm_;
    const Tensor x_THK = in_heads(config_.qk_norm == QkNorm::all_heads ? normalize(pass, norm, x) : x);
    const bool each_head = config_.qk_norm == QkNorm::each_head;
    if (!config_.rope) return each_head ? normalize(pass, norm, x_THK) : x_THK;
    const Rotation rotation =
        pass.rotations.at(pass.layout.positions_T, pass.layout.is_long_T, *config_.rope, are_queries);
    return each_head ? normalize_and_rotate(pass, norm, rotation, x_THK) : rotate(pass, rotation, x_THK);
  }

  [[nodiscard]] std::array<int64_t, 3> widths() const {
    const int64_t kv = config_.kv_heads * config_.head_width;
    return {config_.heads * config_.head_width, kv, kv};
  }

  AttentionConfig config_;
  int64_t index_;
  double epsilon_;
  AttentionSettings settings_;
  std::vector<Linear> qkv_;
  Linear out_;
  Weight sinks_;
  Norm query_norm_;
  Norm key_norm_;
};

}  // namespace

std::unique_ptr<Mixer> make_mixer(const AttentionConfig& config, const LayerPlace& place, ModelBuilder& builder) {
  return std::make_unique<SelfAttention>(config, place, builder);
}

}  // namespace burnish
