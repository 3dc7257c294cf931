#include "model/layers/encoder_decoder.h"

#include <array>
#include <cmath>

#include <fmt/format.h>

#include "core/error.h"
#include "model/layers/output_block.h"
#include "ops/attention.h"
#include "ops/token_tiles.h"

namespace burnish {
namespace {

constexpr std::array projections = {"q_proj", "k_proj", "v_proj", "out_proj"};

/// The encoder or the decoder.
struct Stack {
  static Stack of(const DecoderConfig& config, bool decodes) {
    const EncoderConfig& encoder = *config.encoder;
    if (decodes)
      return {"model.decoder.", true, std::ssize(config.layers), config.layers[0].attention().heads,
              config.layers[0].mlp().width};
    return {"model.encoder.", false, encoder.layers, encoder.heads, encoder.feed_forward_width};
  }

  [[nodiscard]] std::string layer(int64_t index) const { return fmt::format("{}layers.{}.", prefix, index); }

  std::string prefix;
  bool decodes = false;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t feed_forward_width = 0;
};

/// Once a sampler has its sources cached, the encoder gets no tokens.
bool is_idle(const Pass& pass) { return pass.layout.tokens_T.size(0) == 0; }

class EmbeddingBlock final : public Block {
 public:
  EmbeddingBlock(const DecoderConfig& config, ModelBuilder& builder, const Stack& stack, Embedding tokens)
      : decodes_(stack.decodes),
        width_(config.width),
        scale_(config.embedding_scale),
        tokens_(std::move(tokens)),
        positions_(
            builder.embedding(stack.prefix + "embed_positions", config.max_positions + unused_positions, width_)),
        norm_(builder.norm(stack.prefix + "layernorm_embedding", width_, config.norm)),
        dropout_(builder.dropout(stack.prefix, config.embedding_dropout)) {}

  [[nodiscard]] Activations forward(const Pass& pass, const Activations& input) const override {
    return decodes_ ? Activations{run(pass), input.side_LD} : Activations{.side_LD = run(*pass.side)};
  }

 private:
  /// The table's first rows belong to no position.
  static constexpr int64_t unused_positions = 2;

  [[nodiscard]] Tensor run(const Pass& pass) const {
    const Layout& layout = pass.layout;
    if (is_idle(pass)) return at::empty({0, width_}, layout.tokens_T.options().dtype(pass.dtype));
    const Tensor x_TD =
        embed(pass, tokens_, layout.tokens_T) * scale_ + embed(pass, positions_, layout.positions_T + unused_positions);
    return drop(pass, dropout_, normalize(pass, norm_, x_TD));
  }

  bool decodes_;
  int64_t width_;
  double scale_;
  Embedding tokens_;
  Embedding positions_;
  Norm norm_;
  Dropout dropout_;
};

/// What follows each branch: dropout, the residual sum, and a norm.
struct Joint {
  Joint(const DecoderConfig& config, ModelBuilder& builder, const std::string& module)
      : norm(builder.norm(module, config.width, config.norm)),
        dropout(builder.dropout(module, config.residual_dropout)) {}

  Tensor operator()(const Pass& pass, const Tensor& x_TD, const Tensor& branch_TD) const {
    return normalize(pass, norm, x_TD + drop(pass, dropout, branch_TD));
  }

  Norm norm;
  Dropout dropout;
};

class Attention {
 public:
  Attention(const DecoderConfig& config, ModelBuilder& builder, const std::string& module, int64_t heads, bool causal)
      : heads_(heads),
        head_width_(config.width / heads),
        settings_{.scale = 1 / std::sqrt(head_width_),
                  .visibility = {.causal = causal},
                  .dropout = builder.dropout(module, config.layers[0].attention().dropout)},
        joint_(config, builder, module + "_layer_norm") {
    for (size_t i = 0; i < projections.size(); ++i) {
      qkvo_[i] = builder.linear(module + "." + projections[i], {config.width, config.width, true});
    }
  }

  /// To the tokens themselves or, given the encoder's output, to that.
  Tensor operator()(const Pass& pass, int64_t layer, const Tensor& x_TD, const Tensor& side_LD = {}) const {
    const bool crosses = side_LD.defined();
    const auto heads_of = [&](const Tensor& y_TD) { return y_TD.unflatten(1, {heads_, head_width_}); };
    const auto keys = [&](const Linear& linear) {
      if (!crosses) return heads_of(project(pass, linear, x_TD));
      return heads_of(is_idle(*pass.side) ? side_LD : project(*pass.side, linear, side_LD));
    };
    const Tensor q_THK = heads_of(project(pass, qkvo_[0], x_TD));
    const Tensor k_LGK = keys(qkvo_[1]);
    const Tensor v_LGK = keys(qkvo_[2]);
    const Tensor y_THK = crosses ? attend_to_side_input(pass, settings_, layer, q_THK, k_LGK, v_LGK)
                                 : attend(pass, settings_, layer, q_THK, k_LGK, v_LGK);
    return joint_(pass, x_TD, project(pass, qkvo_[3], y_THK.flatten(1)));
  }

 private:
  int64_t heads_;
  int64_t head_width_;
  AttentionSettings settings_;
  Joint joint_;
  std::array<Linear, projections.size()> qkvo_;
};

class EncoderDecoderBlock final : public Block {
 public:
  EncoderDecoderBlock(const DecoderConfig& config, ModelBuilder& builder, const Stack& stack, int64_t index)
      : index_(index),
        width_(config.width),
        to_self_(config, builder, stack.layer(index) + "self_attn", stack.heads, stack.decodes),
        up_(builder.linear(stack.layer(index) + "fc1", {width_, stack.feed_forward_width, true})),
        activation_(config.layers[0].mlp().activation),
        dropout_(builder.dropout(stack.layer(index) + "fc1", config.encoder->activation_dropout)),
        down_(builder.linear(stack.layer(index) + "fc2", {stack.feed_forward_width, width_, true})),
        joint_(config, builder, stack.layer(index) + "final_layer_norm") {
    if (stack.decodes) to_source_.emplace(config, builder, stack.layer(index) + "encoder_attn", stack.heads, false);
  }

  [[nodiscard]] Activations forward(const Pass& pass, const Activations& input) const override {
    if (to_source_) {
      return {feed_forward(pass, (*to_source_)(pass, index_, to_self_(pass, index_, input.hidden_TD), input.side_LD)),
              input.side_LD};
    }
    const Pass& source = *pass.side;
    return is_idle(source) ? input
                           : Activations{.side_LD = feed_forward(source, to_self_(source, index_, input.side_LD))};
  }

  [[nodiscard]] std::vector<CachedState> state() const override {
    if (!to_source_) return {};
    return {{{}, 2 * width_}, {{.of_side_input = true}, 2 * width_}};
  }

 private:
  [[nodiscard]] Tensor feed_forward(const Pass& pass, const Tensor& x_TD) const {
    return in_token_tiles(pass, {x_TD}, 1, [this](const Pass& tile, const std::vector<Tensor>& inputs) {
      const Tensor hidden_TF = drop(tile, dropout_, activate(tile, activation_, project(tile, up_, inputs[0])));
      return std::vector{joint_(tile, inputs[0], project(tile, down_, hidden_TF))};
    })[0];
  }

  int64_t index_;
  int64_t width_;
  Attention to_self_;
  std::optional<Attention> to_source_;
  Linear up_;
  Activation activation_;
  Dropout dropout_;
  Linear down_;
  Joint joint_;
};

/// PEFT wraps the shared table, which BART never calls, and breaks its positions.
void refuse_adapted_embeddings(const LoraConfig& lora, const DecoderConfig& config) {
  for (const std::string module :
       {config.names.embedding.c_str(), "model.encoder.embed_positions", "model.decoder.embed_positions"}) {
    if (!lora.shape_for(module) && !lora.trains_whole(module)) continue;
    throw InputError(fmt::format("the adapter covers {}, but this family's embeddings can take none.", module),
                     "Leave it out of the targets and the modules to save, or train all weights.");
  }
}

}  // namespace

Model build_encoder_decoder(const DecoderConfig& config, const Tuning& tuning) {
  if (tuning.lora) refuse_adapted_embeddings(*tuning.lora, config);
  ModelBuilder builder(tuning);
  Embedding tokens = builder.embedding(config.names.embedding, config.vocabulary, config.width);
  tokens.fixed_row = config.fixed_embedding_row;
  for (const bool decodes : {false, true}) {
    const Stack stack = Stack::of(config, decodes);
    if (decodes) builder.reuse(tokens.table);
    builder.add(std::make_unique<EmbeddingBlock>(config, builder, stack, tokens));
    for (int64_t i = 0; i < stack.layers; ++i)
      builder.add(std::make_unique<EncoderDecoderBlock>(config, builder, stack, i));
  }
  builder.add(make_output_block(config, builder, tuning));
  return std::move(builder).finish();
}

LinearModules encoder_decoder_modules(const DecoderConfig& config) {
  LinearModules modules{.endings = {"fc1", "fc2"}, .dense = {config.names.embedding, config.names.head}};
  modules.endings.insert(modules.endings.end(), projections.begin(), projections.end());
  return modules;
}

}  // namespace burnish
