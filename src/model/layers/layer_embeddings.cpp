#include "model/layers/layer_embeddings.h"

#include <cmath>

#include <fmt/format.h>

#include "core/error.h"

namespace burnish {
namespace {

std::string beside_embedding(const DecoderConfig& model, const std::string& module) {
  return model.names.embedding.substr(0, model.names.embedding.rfind('.') + 1) + module;
}

}  // namespace

std::string LayerEmbeddings::linear_module(const DecoderConfig& model) {
  return beside_embedding(model, "per_layer_model_projection");
}

LayerEmbeddings::LayerEmbeddings(const DecoderConfig& model, ModelBuilder& builder)
    : width_(model.layer_embeddings->width) {
  const int64_t rows = model.layer_embeddings->vocabulary;
  if (model.vocabulary > rows) {
    throw InputError(fmt::format("the job has {} tokens, but the model's per-layer embeddings have rows for only {}.",
                                 model.vocabulary, rows),
                     "Use the model's own chat template and tokens; it has unused ones to spare.");
  }
  const int64_t all = width_ * std::ssize(model.layers);
  table_ = builder.embedding(beside_embedding(model, "embed_tokens_per_layer"), rows, all);
  table_.fixed_row = model.fixed_embedding_row;
  projection_ = builder.linear(linear_module(model), {model.width, all});
  norm_ = builder.norm(beside_embedding(model, "per_layer_projection_norm"), width_, model.norm);
}

Tensor LayerEmbeddings::forward(const Pass& pass, const Tensor& embedded_TD) const {
  const Tensor projected = project(pass, projection_, embedded_TD) / std::sqrt(embedded_TD.size(1));
  const Tensor looked_up = embed(pass, table_, pass.layout.tokens_T);
  return normalize(pass, norm_, projected.unflatten(1, {-1, width_})).flatten(1).add(looked_up, std::sqrt(width_)) /
         std::numbers::sqrt2;
}

LayerEmbeddingBranch::LayerEmbeddingBranch(const LayerPlace& place, ModelBuilder& builder)
    : config_(*place.model.layer_embeddings),
      index_(place.index),
      gate_(builder.linear(place.module(linear_modules()[0]), {place.model.width, config_.width})),
      out_(builder.linear(place.module(linear_modules()[1]), {config_.width, place.model.width})),
      norm_(builder.norm(place.module("post_per_layer_input_norm"), place.model.width, place.model.norm)) {}

Tensor LayerEmbeddingBranch::forward(const Pass& pass, const Tensor& x_TD, const Tensor& layer_inputs) const {
  const Tensor own = layer_inputs.narrow(1, index_ * config_.width, config_.width);
  return normalize(pass, norm_, project(pass, out_, glu(pass, config_.activation, project(pass, gate_, x_TD), own)));
}

}  // namespace burnish
