#include "model/layers/decoder.h"

#include <algorithm>
#include <set>
#include <variant>

#include <fmt/format.h>

#include "model/layers/layer_embeddings.h"
#include "model/layers/output_block.h"
#include "model/layers/parts.h"
#include "ops/token_tiles.h"

namespace burnish {
namespace {

int64_t sparse_layers(const DecoderConfig& config) {
  return std::ranges::count_if(config.layers, [](const LayerConfig& layer) { return layer.mixture() != nullptr; });
}

class InputBlock final : public Block {
 public:
  InputBlock(const DecoderConfig& config, ModelBuilder& builder, bool balanced)
      : balanced_experts_(balanced ? expert_names(config).at(0).experts() : 0),
        scale_(config.embedding_scale),
        tokens_(builder.token_embedding(config.names.embedding, config.vocabulary, config.width)),
        dropout_(builder.dropout(config.names.embedding, config.embedding_dropout)),
        noise_(builder.embedding_noise(config.names.embedding)) {
    if (config.scales_after_embedding) noise_.rate *= scale_;
    tokens_.fixed_row = config.fixed_embedding_row;
    if (config.learned_positions)
      positions_ = builder.embedding(config.names.positions, config.max_positions, config.width);
    if (config.layer_embeddings) layer_embeddings_.emplace(config, builder);
  }

  [[nodiscard]] Activations forward(const Pass& pass, const Activations& /*input*/) const override {
    Tensor x_TD = embed(pass, tokens_, pass.layout.tokens_T);
    // Gemma was trained with its factor rounded to the type of the activations.
    if (scale_ != 1) x_TD = x_TD * at::scalar_tensor(scale_, pass.dtype).item();
    x_TD = with_neftune_noise(pass, noise_, x_TD);
    if (positions_) x_TD = x_TD + embed(pass, *positions_, pass.layout.positions_T);
    x_TD = drop(pass, dropout_, x_TD);
    Activations output{.hidden_TD = x_TD};
    if (balanced_experts_ > 0)
      output.routing = at::zeros({x_TD.size(0), 2, balanced_experts_}, x_TD.options().dtype(at::kFloat));
    if (layer_embeddings_) output.layer_inputs = layer_embeddings_->forward(pass, x_TD);
    return output;
  }

 private:
  int64_t balanced_experts_;
  double scale_;
  Embedding tokens_;
  std::optional<Embedding> positions_;
  std::optional<LayerEmbeddings> layer_embeddings_;
  Dropout dropout_;
  Dropout noise_;
};

/// One of a layer's two steps along the residual stream: a mixer or a feed-forward, with what surrounds it.
template <class Part>
class Branch {
 public:
  Branch(const LayerPlace& place, const BranchNorms& norms, ModelBuilder& builder,
         const std::function<std::unique_ptr<Part>()>& make)
      : before_(place.norm(norms.before, builder)),
        part_(make()),
        after_(place.norm(norms.after, builder)),
        dropout_(builder.dropout(part_->output_module, place.model.residual_dropout)),
        scale_(place.model.layers[place.index].residual_scale) {}

  [[nodiscard]] const Part& part() const { return *part_; }

  /// Adds the optional output of the branch before to the stream, and gives the part's input with that sum.
  [[nodiscard]] Residual enter(const Pass& pass, const Tensor& x_TD, const Tensor& earlier_TD) const {
    if (before_) return add_and_normalize(pass, *before_, x_TD, earlier_TD);
    const Tensor sum_TD = earlier_TD.defined() ? x_TD + earlier_TD : x_TD;
    return {sum_TD, sum_TD};
  }

  /// From the part's output to what is added to the stream.
  [[nodiscard]] Tensor leave(const Pass& pass, const Tensor& y_TD) const {
    const Tensor dropped_TD = drop(pass, dropout_, after_ ? normalize(pass, *after_, y_TD) : y_TD);
    return scale_ == 1 ? dropped_TD : dropped_TD * scale_;
  }

 private:
  std::optional<Norm> before_;
  std::unique_ptr<Part> part_;
  std::optional<Norm> after_;
  Dropout dropout_;
  double scale_;
};

class LayerBlock final : public Block {
 public:
  LayerBlock(const LayerConfig& layer, const LayerPlace& place, ModelBuilder& builder)
      : mixer_(place, layer.mixer_norms, builder,
               [&] {
                 return std::visit([&](const auto& part) { return make_mixer(part, place, builder); }, layer.mixer);
               }),
        feed_forward_(place, layer.feed_forward_norms, builder, [&] {
          return std::visit([&](const auto& part) { return make_feed_forward(part, place, builder); },
                            layer.feed_forward);
        }) {
    if (place.model.layer_embeddings) own_embedding_.emplace(place, builder);
    if (!layer.output_scale.empty()) output_scale_ = builder.buffer(place.module(layer.output_scale), {1});
  }

  [[nodiscard]] Activations forward(const Pass& pass, const Activations& input) const override {
    Activations output = input;
    const std::vector<Tensor> results =
        in_token_tiles(pass, through_mixer(pass, output), 2, std::bind_front(&LayerBlock::after_mixer, this));
    output.hidden_TD = results[0];
    output.routing = results[1];
    return output;
  }

  [[nodiscard]] std::vector<CachedState> state() const override { return {mixer_.part().state()}; }

 private:
  /// What `after_mixer` takes: the stream, the routers' statistics, the mixer's output and the layers' own inputs.
  [[nodiscard]] std::vector<Tensor> through_mixer(const Pass& pass, Activations& carried) const {
    const auto [stream_TD, normal_TD] = mixer_.enter(pass, carried.hidden_TD, {});
    const Tensor mixed_TD = mixer_.part().forward(pass, normal_TD, carried);
    return {stream_TD, carried.routing, mixed_TD, carried.layer_inputs};
  }

  /// The rest treats each token by itself, and gives the first two of those anew.
  [[nodiscard]] std::vector<Tensor> after_mixer(const Pass& pass, std::vector<Tensor> inputs) const {
    // A pass without a graph frees the mixer's output here.
    const auto [stream_TD, normal_TD] =
        feed_forward_.enter(pass, inputs[0], mixer_.leave(pass, std::exchange(inputs[2], {})));
    Tensor routing = inputs[1];
    Tensor* const statistics = routing.defined() ? &routing : nullptr;
    Tensor x_TD = stream_TD + feed_forward_.leave(pass, feed_forward_.part().forward(pass, normal_TD, statistics));
    if (own_embedding_) x_TD = x_TD + own_embedding_->forward(pass, x_TD, inputs[3]);
    return {output_scale_ ? x_TD * value_of(output_scale_).to(x_TD.dtype()) : x_TD, routing};
  }

  Branch<Mixer> mixer_;
  Branch<FeedForward> feed_forward_;
  std::optional<LayerEmbeddingBranch> own_embedding_;
  Weight output_scale_;
};

/// As in TRL, a language model's own weight holds unless the job gives one, and a reward model has none.
double balance_weight(const DecoderConfig& config, const Tuning& tuning) {
  if (!tuning.balanced || sparse_layers(config) == 0) return 0;
  return tuning.balance_weight.value_or(tuning.head == Head::tokens ? config.balance_weight : 0);
}

std::vector<std::string> notes_on(const DecoderConfig& config, const Tuning& tuning) {
  std::vector<std::string> notes;
  if (tuning.balance_weight > 0 && sparse_layers(config) == 0) {
    notes.emplace_back("no effect, since the model has no experts: router_aux_loss_coef.");
  }
  if (tuning.trains && tuning.head == Head::score && !config.has_classifier)
    notes.push_back(
        fmt::format("transformers has no {}, so only Burnish will load this reward model.", config.classifier));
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
    builder.add(std::make_unique<LayerBlock>(config.layers[i], LayerPlace{config, i}, builder));
  }
  builder.add(make_output_block(config, builder, tuning, balance > 0 ? sparse_layers(config) : 0));
  Model model = std::move(builder).finish();
  model.balance_weight = balance;
  model.notes = notes_on(config, tuning);
  return model;
}

LinearModules linear_modules(const DecoderConfig& config) {
  const ModuleNames& names = config.names;
  LinearModules result{
      .dense = {names.embedding, names.head}, .mixtures = expert_names(config), .towers = names.towers};
  for (int64_t i = 0; i < std::ssize(config.layers); ++i) {
    const LayerConfig& layer = config.layers[i];
    const auto modules_of = [](const auto& part) { return part.linear_modules(); };
    std::vector<std::string> modules = std::visit(modules_of, layer.mixer);
    std::ranges::copy(std::visit(modules_of, layer.feed_forward), std::back_inserter(modules));
    if (config.layer_embeddings) std::ranges::copy(LayerEmbeddingBranch::linear_modules(), std::back_inserter(modules));
    for (const std::string& module : modules) {
      result.dense.push_back(LayerPlace{config, i}.module(module));
      if (std::ranges::count(result.endings, module) == 0) result.endings.push_back(module);
    }
  }
  if (config.layer_embeddings)
    result.endings.push_back(result.dense.emplace_back(LayerEmbeddings::linear_module(config)));
  std::erase_if(result.mixtures, [](const ExpertNames& mixture) { return !mixture.had_modules(); });
  if (!result.mixtures.empty()) {
    result.endings.push_back(result.mixtures[0].router());
    for (const ExpertPart part : expert_parts) result.endings.push_back(result.mixtures[0].ending(part));
  }
  std::set<std::string> seen;
  for (std::string& module : result.endings) module.erase(0, module.rfind('.') + 1);
  std::erase_if(result.endings, [&](const std::string& ending) { return !seen.insert(ending).second; });
  return result;
}

}  // namespace burnish
