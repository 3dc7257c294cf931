#include "model/layers/decoder.h"

#include <algorithm>
#include <variant>

#include <fmt/format.h>

#include "model/layers/mixture.h"
#include "model/layers/output_block.h"
#include "ops/attention.h"

namespace burnish {
namespace {

int64_t sparse_layers(const DecoderConfig& config) {
  return std::ranges::count(config.layers, true, &LayerConfig::sparse);
}

class InputBlock final : public Block {
 public:
  InputBlock(const DecoderConfig& config, ModelBuilder& builder, bool balanced)
      : balanced_experts_(balanced ? config.mixture.experts : 0),
        tokens_(builder.token_embedding(config.names.embedding, config.vocabulary, config.width)),
        dropout_(builder.dropout(config.names.embedding, config.embedding_dropout)) {
    tokens_.fixed_row = config.fixed_embedding_row;
    if (!config.rope) positions_ = builder.embedding(config.names.positions, config.max_positions, config.width);
  }

  [[nodiscard]] Activations forward(const Pass& pass, const Activations& /*input*/) const override {
    Tensor x_TD = embed(pass, tokens_, pass.layout.tokens_T);
    if (positions_) x_TD = x_TD + embed(pass, *positions_, pass.layout.positions_T);
    x_TD = drop(pass, dropout_, x_TD);
    if (balanced_experts_ == 0) return {x_TD};
    return {x_TD, at::zeros({x_TD.size(0), 2, balanced_experts_}, x_TD.options().dtype(at::kFloat))};
  }

  [[nodiscard]] BlockCost cost() const override { return {}; }

 private:
  int64_t balanced_experts_;
  Embedding tokens_;
  std::optional<Embedding> positions_;
  Dropout dropout_;
};

class SelfAttention {
 public:
  SelfAttention(const DecoderConfig& config, ModelBuilder& builder, const std::string& layer, int64_t index)
      : shape_(config.attention),
        rope_(config.rope),
        index_(index),
        settings_{.scale = config.layers[index].attention_scale,
                  .visibility = config.layers[index].visibility,
                  .dropout = builder.dropout(layer + "attention", shape_.dropout)} {
    const ModuleNames& names = config.names;
    const auto [q, k, v] = widths();
    for (const int64_t outputs : names.qkv.size() == 1 ? std::vector{q + k + v} : std::vector{q, k, v}) {
      const LinearShape shape{config.width, outputs, shape_.qkv_bias, config.transposed};
      qkv_.push_back(builder.linear(layer + names.qkv[qkv_.size()], shape));
    }
    out_ = builder.linear(layer + names.attention_out, {q, config.width, shape_.out_bias, config.transposed});
    if (shape_.qk_norm) {
      query_norm_ = builder.norm(layer + names.query_norm, shape_.head_width, config.norm);
      key_norm_ = builder.norm(layer + names.key_norm, shape_.head_width, config.norm);
    }
  }

  Tensor operator()(const Pass& pass, const Tensor& x_TD) const {
    std::vector<Tensor> qkv = project_each(pass, qkv_, x_TD);
    if (qkv.size() == 1) qkv = qkv[0].split_with_sizes(widths(), 1);
    Tensor q_THK = qkv[0].unflatten(1, {shape_.heads, shape_.head_width});
    Tensor k_TGK = qkv[1].unflatten(1, {shape_.kv_heads, shape_.head_width});
    const Tensor v_TGK = qkv[2].unflatten(1, {shape_.kv_heads, shape_.head_width});
    q_THK = placed(pass, query_norm_, q_THK);
    k_TGK = placed(pass, key_norm_, k_TGK);
    return project(pass, out_, attend(pass, settings_, index_, q_THK, k_TGK, v_TGK).flatten(1));
  }

  [[nodiscard]] BlockCost cost() const {
    const auto [q, k, v] = widths();
    return {.saved = 2 * q + k + v + shape_.heads + (shape_.qk_norm ? q + k : 0),
            .work = out_.outputs() * (2 * q + k + v),
            .cached = k + v,
            .attention = {shape_.heads, shape_.kv_heads, shape_.head_width, settings_.visibility.window,
                          settings_.dropout.rate > 0}};
  }

 private:
  /// Queries or keys after their norm and their rotation, where the model has those.
  [[nodiscard]] Tensor placed(const Pass& pass, const Norm& norm, const Tensor& x_THK) const {
    if (!rope_) return shape_.qk_norm ? normalize(pass, norm, x_THK) : x_THK;
    const Rotation rotation = pass.rotations.at(pass.layout.positions_T, rope_->frequencies_J, rope_->amplitude);
    return shape_.qk_norm ? normalize_and_rotate(pass, norm, rotation, x_THK) : rotate(pass, rotation, x_THK);
  }

  [[nodiscard]] std::array<int64_t, 3> widths() const {
    return {shape_.heads * shape_.head_width, shape_.kv_heads * shape_.head_width, shape_.kv_heads * shape_.head_width};
  }

  AttentionConfig shape_;
  std::optional<Rope> rope_;
  int64_t index_;
  AttentionSettings settings_;
  std::vector<Linear> qkv_;
  Linear out_;
  Norm query_norm_;
  Norm key_norm_;
};

class FeedForward {
 public:
  FeedForward(const DecoderConfig& config, ModelBuilder& builder, const std::string& layer)
      : activation_(config.activation) {
    const auto linear = [&](const std::string& name, int64_t inputs, int64_t outputs) {
      return builder.linear(layer + name, {inputs, outputs, config.feed_forward_bias, config.transposed});
    };
    if (activation_ == Activation::swiglu)
      gate_up_.push_back(linear(config.names.gate, config.width, config.feed_forward_width));
    gate_up_.push_back(linear(config.names.up, config.width, config.feed_forward_width));
    down_ = linear(config.names.down, config.feed_forward_width, config.width);
  }

  Tensor operator()(const Pass& pass, const Tensor& x_TD) const {
    const std::vector<Tensor> wide_TF = project_each(pass, gate_up_, x_TD);
    if (activation_ == Activation::swiglu) return project(pass, down_, swiglu(pass, wide_TF[0], wide_TF[1]));
    return project(pass, down_, at::gelu(wide_TF[0], activation_ == Activation::gelu_tanh ? "tanh" : "none"));
  }

  [[nodiscard]] BlockCost::FeedForward cost() const {
    const int64_t hidden = gate_up_.back().outputs();
    const int64_t saved = hidden * (activation_ == Activation::swiglu ? 3 : 2);
    return {.saved = saved, .work = down_.outputs() * saved, .hidden = hidden};
  }

 private:
  Activation activation_;
  /// Only SwiGLU has a gate.
  std::vector<Linear> gate_up_;
  Linear down_;
};

using AnyFeedForward = std::variant<FeedForward, ExpertMixture>;

class LayerBlock final : public Block {
 public:
  /// `layer` is the prefix of its modules' names, with the dot.
  LayerBlock(const DecoderConfig& config, ModelBuilder& builder, const std::string& layer, int64_t index)
      : width_(config.width),
        attention_norm_(builder.norm(layer + config.names.attention_norm, config.width, config.norm)),
        attention_(config, builder, layer, index),
        attention_dropout_(builder.dropout(layer + config.names.attention_out, config.residual_dropout)),
        feed_forward_norm_(builder.norm(layer + config.names.feed_forward_norm, config.width, config.norm)),
        feed_forward_(config.layers[index].sparse ? AnyFeedForward(ExpertMixture(config, builder, index))
                                                  : FeedForward(config, builder, layer)),
        feed_forward_dropout_(builder.dropout(layer + config.names.down, config.residual_dropout)) {}

  [[nodiscard]] Activations forward(const Pass& pass, const Activations& input) const override {
    Activations output = input;
    const auto [x_TD, normal_TD] = after_attention(pass, input[0]);
    if (const auto* mixture = std::get_if<ExpertMixture>(&feed_forward_)) {
      const auto [y_TD, routing] = (*mixture)(pass, normal_TD);
      output[0] = x_TD + y_TD;
      if (input.size() > 1) output[1] = input[1] + routing.statistics();
    } else {
      output[0] = x_TD + drop(pass, feed_forward_dropout_, std::get<FeedForward>(feed_forward_)(pass, normal_TD));
    }
    return output;
  }

  [[nodiscard]] BlockCost cost() const override {
    BlockCost total = attention_.cost();
    total.feed_forward = std::visit([](const auto& part) { return part.cost(); }, feed_forward_);
    total.saved += 4 * width_ + total.feed_forward.saved;
    total.work += total.feed_forward.work;
    return total;
  }

 private:
  /// The residual stream, and its norm for the feed-forward.
  [[nodiscard]] Residual after_attention(const Pass& pass, const Tensor& x_TD) const {
    const auto [stream_TD, normal_TD] = add_and_normalize(pass, attention_norm_, x_TD, {});
    return add_and_normalize(pass, feed_forward_norm_, stream_TD,
                             drop(pass, attention_dropout_, attention_(pass, normal_TD)));
  }

  int64_t width_;
  Norm attention_norm_;
  SelfAttention attention_;
  Dropout attention_dropout_;
  Norm feed_forward_norm_;
  AnyFeedForward feed_forward_;
  Dropout feed_forward_dropout_;
};

/// As in TRL, a language model's own weight holds unless the job gives one, and a reward model has none.
double balance_weight(const DecoderConfig& config, const Tuning& tuning) {
  if (!tuning.balanced || sparse_layers(config) == 0) return 0;
  return tuning.balance_weight.value_or(tuning.head == Head::tokens ? config.mixture.balance_weight : 0);
}

std::vector<std::string> notes_on(const DecoderConfig& config, const Tuning& tuning) {
  std::vector<std::string> notes;
  if (tuning.balance_weight > 0 && sparse_layers(config) == 0) {
    notes.emplace_back("no effect, since the model has no experts: router_aux_loss_coef.");
  }
  if (tuning.trains && tuning.lora && tuning.lora->saved_without_dropout()) {
    notes.emplace_back(
        "PEFT loads no adapter on routers or experts that has dropout. So lora_dropout holds for this run, but is "
        "saved as 0.");
  }
  return notes;
}

}  // namespace

Model build_decoder(const DecoderConfig& config, const Tuning& tuning) {
  const double balance = balance_weight(config, tuning);
  ModelBuilder builder(tuning);
  builder.add(std::make_unique<InputBlock>(config, builder, balance > 0));
  for (int64_t i = 0; i < std::ssize(config.layers); ++i) {
    builder.add(std::make_unique<LayerBlock>(config, builder, fmt::format("{}.{}.", config.names.layers, i), i));
  }
  builder.add(make_output_block(config, builder, tuning, balance > 0 ? sparse_layers(config) : 0));
  Model model = std::move(builder).finish();
  model.balance_weight = balance;
  model.notes = notes_on(config, tuning);
  return model;
}

LinearModules linear_modules(const DecoderConfig& config) {
  const ModuleNames& names = config.names;
  const auto of_layer = [&](bool sparse) {
    std::vector<std::string> modules = names.qkv;
    modules.push_back(names.attention_out);
    if (!sparse) modules.insert(modules.end(), {names.gate, names.up, names.down});
    std::erase(modules, "");
    return modules;
  };

  LinearModules result{.dense = {names.embedding, names.head}, .mixtures = expert_names(config)};
  for (size_t i = 0; i < config.layers.size(); ++i) {
    for (const std::string& module : of_layer(config.layers[i].sparse)) {
      result.dense.push_back(fmt::format("{}.{}.{}", names.layers, i, module));
    }
  }
  result.endings = of_layer(result.mixtures.size() == config.layers.size());
  if (!result.mixtures.empty()) {
    result.endings.push_back(result.mixtures[0].router());
    result.endings.insert(result.endings.end(), names.expert.begin(), names.expert.end());
  }
  for (std::string& module : result.endings) module.erase(0, module.rfind('.') + 1);
  return result;
}

}  // namespace burnish
