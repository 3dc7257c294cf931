#include "model/layers/parts.h"
#include "ops/attention.h"

namespace burnish {
namespace {

/// Multiplies each head by a matrix of its own.
Tensor by_head(const Pass& pass, const Tensor& x_THI, const Tensor& matrices_HIO) {
  if (!pass.is_batch_invariant) return x_THI.transpose(0, 1).bmm(matrices_HIO).transpose(0, 1);
  // ATen's order of summation depends on the number of rows.
  const Tensor y_THO = at::empty({x_THI.size(0), x_THI.size(1), matrices_HIO.size(2)}, x_THI.options());
  std::vector<Multiplication> heads;
  heads.reserve(x_THI.size(1));
  for (int64_t head = 0; head < x_THI.size(1); ++head)
    heads.push_back({y_THO.select(1, head), {{x_THI.select(1, head), matrices_HIO[head]}}});
  pass.kernels.multiply_each(heads);
  return y_THO;
}

/// Here the channels that RoPE turns come first in a head, in queries and keys alike.
class LatentAttention final : public Mixer {
 public:
  LatentAttention(const LatentAttentionConfig& config, const LayerPlace& place, ModelBuilder& builder)
      : config_(config),
        index_(place.index),
        settings_{.scale = config.scale, .dropout = builder.dropout(place.module("attention"), config.dropout)} {
    const std::string module = place.module(config.module) + ".";
    const int64_t width = place.model.width;
    const int64_t queries = config.heads * (config.own_width + config.turned_width);
    // These two norms keep transformers' default epsilon, whatever the config says.
    if (config.query_rank > 0) {
      inputs_.push_back(builder.linear(module + "q_a_proj", {width, config.query_rank, config.bias}));
      query_norm_ = builder.norm(module + "q_a_layernorm", config.query_rank, {});
      query_up_ = builder.linear(module + "q_b_proj", {config.query_rank, queries});
    } else {
      inputs_.push_back(builder.linear(module + "q_proj", {width, queries}));
    }
    inputs_.push_back(builder.linear(module + "kv_a_proj_with_mqa", {width, latent_width(), config.bias}));
    kv_norm_ = builder.norm(module + "kv_a_layernorm", config.kv_rank, {});
    kv_up_ =
        builder.linear(module + "kv_b_proj", {config.kv_rank, config.heads * (config.own_width + config.value_width)});
    output_module = module + "o_proj";
    out_ = builder.linear(output_module, {config.heads * config.value_width, width, config.bias});
  }

  [[nodiscard]] Tensor forward(const Pass& pass, const Tensor& x_TD, Activations& /*carried*/) const override {
    const std::vector<Tensor> low = project_each(pass, inputs_, x_TD);
    const Tensor queries = query_up_ ? project(pass, *query_up_, normalize(pass, query_norm_, low[0])) : low[0];
    const auto q = in_heads(queries).split_with_sizes({config_.own_width, config_.turned_width}, 2);
    const auto kv = low[1].split_with_sizes({config_.kv_rank, config_.turned_width}, 1);
    const Parts parts{q[0], turned(pass, q[1]), normalize(pass, kv_norm_, kv[0]), turned(pass, kv[1].unsqueeze(1))};
    return project(pass, out_, (pass.cache == nullptr ? expanded(pass, parts) : absorbed(pass, parts)).flatten(1));
  }

  [[nodiscard]] CachedState state() const override { return {.numbers = latent_width()}; }

 private:
  struct Parts {
    Tensor q_own_THK;
    Tensor q_turned_THK;
    Tensor latent_TR;
    Tensor k_turned_T1K;
  };

  [[nodiscard]] int64_t latent_width() const { return config_.kv_rank + config_.turned_width; }
  [[nodiscard]] Tensor in_heads(const Tensor& x) const { return x.unflatten(1, {config_.heads, -1}); }

  [[nodiscard]] Tensor turned(const Pass& pass, const Tensor& x_THK) const {
    const Rotation rotation = pass.rotations.at(pass.layout.positions_T, {}, config_.rope, /*for_queries=*/false);
    return rotate(pass, rotation, config_.is_interleaved ? x_THK.unflatten(2, {-1, 2}).mT().flatten(2) : x_THK);
  }

  /// With keys and values for each head, which is the least arithmetic. Kernels take one width for both, so the
  /// narrower is padded.
  [[nodiscard]] Tensor expanded(const Pass& pass, const Parts& parts) const {
    const auto kv =
        in_heads(project(pass, kv_up_, parts.latent_TR)).split_with_sizes({config_.own_width, config_.value_width}, 2);
    const int64_t width = std::max(config_.own_width + config_.turned_width, config_.value_width);
    const auto padded = [&](const Tensor& x) {
      return x.size(2) == width ? x : at::constant_pad_nd(x, {0, width - x.size(2)});
    };
    const Tensor q_THK = at::cat({parts.q_turned_THK, parts.q_own_THK}, 2);
    const Tensor k_THK = at::cat({parts.k_turned_T1K.expand({-1, config_.heads, -1}), kv[0]}, 2);
    return attend(pass, settings_, index_, padded(q_THK), padded(k_THK), padded(kv[1]))
        .slice(2, 0, config_.value_width)
        .contiguous();
  }

  /// The matrices that would expand the latent vectors go to the queries' side and the output's. All heads then attend
  /// to those vectors themselves, and a cache needs nothing else.
  [[nodiscard]] Tensor absorbed(const Pass& pass, const Parts& parts) const {
    const auto up = folded_matrix(pass.kernels, kv_up_, pass.dtype)
                        .unflatten(0, {config_.heads, -1})
                        .split_with_sizes({config_.own_width, config_.value_width}, 1);
    const Tensor q_THK = at::cat({parts.q_turned_THK, by_head(pass, parts.q_own_THK, up[0])}, 2);
    const Tensor kv_T1K = at::cat({parts.k_turned_T1K, parts.latent_TR.unsqueeze(1)}, 2);
    return by_head(pass, attend(pass, settings_, index_, q_THK, kv_T1K, kv_T1K).slice(2, config_.turned_width),
                   up[1].mT())
        .contiguous();
  }

  LatentAttentionConfig config_;
  int64_t index_;
  AttentionSettings settings_;
  /// Of the queries, and of the keys and values.
  std::vector<Linear> inputs_;
  Norm query_norm_;
  std::optional<Linear> query_up_;
  Norm kv_norm_;
  Linear kv_up_;
  Linear out_;
};

}  // namespace

std::unique_ptr<Mixer> make_mixer(const LatentAttentionConfig& config, const LayerPlace& place, ModelBuilder& builder) {
  return std::make_unique<LatentAttention>(config, place, builder);
}

}  // namespace burnish
