#include "model/layers/parts.h"

namespace burnish {
namespace {

class Mlp final : public FeedForward {
 public:
  Mlp(const MlpConfig& config, const LayerPlace& place, ModelBuilder& builder) : config_(config) {
    const DecoderConfig& model = place.model;
    const int64_t outputs = (is_fused() ? 2 : 1) * config.width;
    for (const std::string& name : config.inputs)
      inputs_.push_back(builder.linear(place.module(name), {model.width, outputs, config.bias, model.transposed}));
    output_module = place.module(config.down);
    down_ = builder.linear(output_module, {config.width, model.width, config.bias, model.transposed});
  }

  [[nodiscard]] Tensor forward(const Pass& pass, const Tensor& x_TD, Tensor* /*routing*/) const override {
    if (inputs_.size() == 2 && config_.activation != Activation::gelu)
      return project_gated(pass, std::span(inputs_).first<2>(), config_.activation, down_, x_TD);
    std::vector<Tensor> wide_TF = project_each(pass, inputs_, x_TD);
    if (!config_.gated) return project(pass, down_, activate(pass, config_.activation, wide_TF[0]));
    if (is_fused()) wide_TF = wide_TF[0].chunk(2, 1);
    return project(pass, down_, glu(pass, config_.activation, wide_TF[0], wide_TF[1]));
  }

 private:
  [[nodiscard]] bool is_fused() const { return config_.gated && config_.inputs.size() == 1; }

  MlpConfig config_;
  std::vector<Linear> inputs_;
  Linear down_;
};

}  // namespace

std::unique_ptr<FeedForward> make_feed_forward(const MlpConfig& config, const LayerPlace& place,
                                               ModelBuilder& builder) {
  return std::make_unique<Mlp>(config, place, builder);
}

}  // namespace burnish
