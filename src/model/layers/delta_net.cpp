// Gated DeltaNet (Yang et al., 2025): a convolution, the gated delta rule, and a gated norm of each head.

#include "model/layers/parts.h"

namespace burnish {
namespace {

class DeltaNet final : public Mixer {
 public:
  DeltaNet(const DeltaNetConfig& config, const LayerPlace& place, ModelBuilder& builder)
      : shape_(config.shape), index_(place.index), channels_(2 * shape_.keys() + shape_.values()) {
    const int64_t width = place.model.width;
    const int64_t heads = shape_.value_heads;
    const std::vector<std::string> names = config.linear_modules();
    for (const int64_t outputs : config.is_fused ? std::vector{channels_ + shape_.values(), 2 * heads}
                                                 : std::vector{channels_, shape_.values(), heads, heads})
      inputs_.push_back(builder.linear(place.module(names[inputs_.size()]), {width, outputs}));
    const std::string module = place.module(config.module);
    convolution_ = builder.convolution(module + ".conv1d", channels_, config.taps, /*bias=*/false);
    convolution_.then_silu = true;
    log_rates_ = builder.parameter(module, "A_log", {heads});
    step_bias_ = builder.parameter(module, "dt_bias", {heads});
    // Unlike the model's other norms, this one stores its gain as it is.
    norm_ = builder.norm(module + ".norm", shape_.value_width, {.epsilon = place.model.norm.epsilon});
    output_module = place.module(names.back());
    out_ = builder.linear(output_module, {shape_.values(), width});
  }

  [[nodiscard]] Tensor forward(const Pass& pass, const Tensor& x_TD, Activations& /*carried*/) const override {
    const auto [qkv_TC, gates, strengths_TH, steps_TH] = separated(project_each(pass, inputs_, x_TD));
    const Tensor sizes_TH = at::softplus(for_curve(pass, steps_TH.to(at::kFloat) + value_of(step_bias_)));
    const Tensor g_TH = -value_of(log_rates_).exp() * sizes_TH.to(at::kFloat);
    const Tensor y_THU = delta_rule(pass, shape_, index_, convolve(pass, convolution_, index_, qkv_TC), g_TH,
                                    sigmoid(pass, strengths_TH.to(at::kFloat)));
    return project(pass, out_, glu(pass, Activation::silu, gates, normalize(pass, norm_, y_THU).flatten(1)));
  }

  [[nodiscard]] CachedState state() const override {
    return {recurrent_kind, convolution_reach * channels_, shape_.values() * shape_.key_width};
  }

 private:
  /// The outputs of its four projections.
  [[nodiscard]] std::array<Tensor, 4> separated(const std::vector<Tensor>& outputs) const {
    if (outputs.size() == 4) return {outputs[0], outputs[1], outputs[2], outputs[3]};
    const int64_t keys = shape_.key_width;
    const int64_t values = shape_.values() / shape_.key_heads;
    const auto qkvz = outputs[0].unflatten(1, {shape_.key_heads, -1}).split_with_sizes({keys, keys, values, values}, 2);
    const auto ba = outputs[1].unflatten(1, {shape_.key_heads, -1}).chunk(2, 2);
    return {at::cat({qkvz[0].flatten(1), qkvz[1].flatten(1), qkvz[2].flatten(1)}, 1), qkvz[3].flatten(1),
            ba[0].flatten(1), ba[1].flatten(1)};
  }

  DeltaShape shape_;
  int64_t index_;
  int64_t channels_;
  std::vector<Linear> inputs_;
  ShortConvolution convolution_;
  Weight log_rates_;
  Weight step_bias_;
  Norm norm_;
  Linear out_;
};

}  // namespace

std::unique_ptr<Mixer> make_mixer(const DeltaNetConfig& config, const LayerPlace& place, ModelBuilder& builder) {
  return std::make_unique<DeltaNet>(config, place, builder);
}

}  // namespace burnish
