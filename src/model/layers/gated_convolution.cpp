#include "model/layers/parts.h"

namespace burnish {
namespace {

class GatedConvolution final : public Mixer {
 public:
  GatedConvolution(const GatedConvolutionConfig& config, const LayerPlace& place, ModelBuilder& builder)
      : index_(place.index), width_(place.model.width) {
    const std::string module = place.module(config.module);
    output_module = module + ".out_proj";
    in_ = builder.linear(module + ".in_proj", {width_, 3 * width_, config.bias});
    convolution_ = builder.convolution(module + ".conv", width_, config.taps, config.bias);
    out_ = builder.linear(output_module, {width_, width_, config.bias});
  }

  [[nodiscard]] Tensor forward(const Pass& pass, const Tensor& x_TD, Activations& /*carried*/) const override {
    const std::vector<Tensor> parts = project(pass, in_, x_TD).chunk(3, 1);
    return project(pass, out_, parts[1] * convolve(pass, convolution_, index_, parts[0] * parts[2]));
  }

  [[nodiscard]] CachedState state() const override { return {recurrent_kind, convolution_reach * width_}; }

 private:
  int64_t index_;
  int64_t width_;
  Linear in_;
  ShortConvolution convolution_;
  Linear out_;
};

}  // namespace

std::unique_ptr<Mixer> make_mixer(const GatedConvolutionConfig& config, const LayerPlace& place,
                                  ModelBuilder& builder) {
  return std::make_unique<GatedConvolution>(config, place, builder);
}

}  // namespace burnish
