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
        settings_{.scale = config.scale,
                  .visibility = config.visibility,
                  .dropout = builder.dropout(place.module("attention"), config.dropout),
                  .soft_cap = config.soft_cap} {
    const DecoderConfig& model = place.model;
    const AttentionConfig::Names& names = config.names;
    const auto [q, k, v] = widths();
    for (const int64_t outputs : names.qkv.size() == 1 ? std::vector{q + k + v} : std::vector{config.gated ? 2 * q : q, k, v}) {
      const LinearShape shape{model.width, outputs, config.qkv_bias, model.transposed};
      qkv_.push_back(builder.linear(place.module(names.qkv[qkv_.size()]), shape));
    }
    output_module = place.module(names.out);
    out_ = builder.linear(output_module, {q, model.width, config.out_bias, model.transposed});
    if (config.qk_norm == QkNorm::none) return;
    const bool each_head = config.qk_norm == QkNorm::each_head;
    query_norm_ = builder.norm(place.module(names.query_norm), each_head ? config.head_width : q, model.norm);
    key_norm_ = builder.norm(place.module(names.key_norm), each_head ? config.head_width : k, model.norm);
  }

  [[nodiscard]] Tensor forward(const Pass& pass, const Tensor& x_TD) const override {
    std::vector<Tensor> qkv = project_each(pass, qkv_, x_TD);
    if (qkv.size() == 1) qkv = qkv[0].split_with_sizes(widths(), 1);
    const std::vector<Tensor> queries_and_gates =
        config_.gated ? qkv[0].unflatten(1, {config_.heads, 2, -1}).unbind(2) : std::vector<Tensor>();
    const Tensor q_THK = prepared(pass, config_.gated ? queries_and_gates[0].flatten(1) : qkv[0], /*are_queries=*/true);
    const Tensor k_TGK = prepared(pass, qkv[1], /*are_queries=*/false);
    const Tensor y_THK = attend(pass, settings_, index_, q_THK, k_TGK, in_heads(qkv[2]));
    return project(pass, out_, (config_.gated ? y_THK * queries_and_gates[1].sigmoid() : y_THK).flatten(1));
  }

  [[nodiscard]] CachedState state() const override {
    return {{.window = config_.visibility.window}, 2 * config_.kv_heads * config_.head_width};
  }

 private:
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
  AttentionSettings settings_;
  std::vector<Linear> qkv_;
  Linear out_;
  Norm query_norm_;
  Norm key_norm_;
};

}  // namespace

std::unique_ptr<Mixer> make_mixer(const AttentionConfig& config, const LayerPlace& place, ModelBuilder& builder) {
  return std::make_unique<SelfAttention>(config, place, builder);
}

}  // namespace burnish
