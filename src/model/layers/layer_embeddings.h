#pragma once

#include "model/layers/parts.h"

// See LayerEmbeddingConfig.

namespace burnish {

/// Makes the embeddings for all layers, from a table and from the token's usual embedding.
class LayerEmbeddings {
 public:
  LayerEmbeddings(const DecoderConfig& model, ModelBuilder& builder);

  [[nodiscard]] Tensor forward(const Pass& pass, const Tensor& embedded_TD) const;

  /// The full name of its one linear module.
  static std::string linear_module(const DecoderConfig& model);

 private:
  int64_t width_;
  Embedding table_;
  Linear projection_;
  Norm norm_;
};

/// A layer's third step along the residual stream.
class LayerEmbeddingBranch {
 public:
  LayerEmbeddingBranch(const LayerPlace& place, ModelBuilder& builder);

  /// What is added to the stream.
  [[nodiscard]] Tensor forward(const Pass& pass, const Tensor& x_TD, const Tensor& layer_inputs) const;

  static std::vector<std::string> linear_modules() { return {"per_layer_input_gate", "per_layer_projection"}; }

 private:
  LayerEmbeddingConfig config_;
  int64_t index_;
  Linear gate_;
  Linear out_;
  Norm norm_;
};

}  // namespace burnish
