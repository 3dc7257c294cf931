#pragma once

#include <memory>
#include <optional>
#include <string>

#include "model/loading/builder.h"

// The two branches of a layer. Each alternative in LayerConfig has a `make_` function here, and a file of its own.

namespace burnish {

/// Where in the model a part stands.
struct LayerPlace {
  const DecoderConfig& model;
  int64_t index = 0;

  /// The full name of one of the layer's modules.
  [[nodiscard]] std::string module(const std::string& name) const {
    return model.names.layers + "." + std::to_string(index) + "." + name;
  }

  /// A norm as wide as the residual stream, unless the name is empty.
  [[nodiscard]] std::optional<Norm> norm(const std::string& name, ModelBuilder& builder) const {
    if (name.empty()) return std::nullopt;
    return builder.norm(module(name), model.width, model.norm);
  }
};

class Mixer {
 public:
  virtual ~Mixer() = default;

  /// `carried` is what goes on to later layers. Only a mixer that shares something with them needs it.
  [[nodiscard]] virtual Tensor forward(const Pass& pass, const Tensor& x_TD, Activations& carried) const = 0;
  [[nodiscard]] virtual CachedState state() const = 0;

  /// The full name of its last module, which names the dropout that follows.
  std::string output_module;
};

class FeedForward {
 public:
  virtual ~FeedForward() = default;

  /// A router adds its statistics to `routing`, unless that is null.
  [[nodiscard]] virtual Tensor forward(const Pass& pass, const Tensor& x_TD, Tensor* routing) const = 0;

  /// As in Mixer.
  std::string output_module;
};

std::unique_ptr<Mixer> make_mixer(const AttentionConfig& config, const LayerPlace& place, ModelBuilder& builder);
std::unique_ptr<Mixer> make_mixer(const LatentAttentionConfig& config, const LayerPlace& place, ModelBuilder& builder);
std::unique_ptr<Mixer> make_mixer(const DeltaNetConfig& config, const LayerPlace& place, ModelBuilder& builder);
std::unique_ptr<Mixer> make_mixer(const GatedConvolutionConfig& config, const LayerPlace& place, ModelBuilder& builder);

std::unique_ptr<FeedForward> make_feed_forward(const MlpConfig& config, const LayerPlace& place, ModelBuilder& builder);
std::unique_ptr<FeedForward> make_feed_forward(const MixtureConfig& config, const LayerPlace& place,
                                               ModelBuilder& builder);

}  // namespace burnish
