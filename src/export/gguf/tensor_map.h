#pragma once

#include <functional>
#include <string>
#include <vector>

#include "export/gguf/architectures.h"
#include "model/model.h"

namespace burnish::gguf {

/// Some whole rows of a file's tensor.
struct Part {
  /// The model's tensor that they come from, by transformers' name.
  std::string source;
  /// Picks and orders its elements. It gives a view, so reading a file back is copying into that view.
  std::function<Tensor(const Tensor&)> view;
  /// Whether that view only picks and orders a layer's outputs, and so applies to an adapter's up matrix too.
  bool acts_on_outputs = true;
};

/// One tensor of a file: its parts, one after another.
struct MappedTensor {
  /// What a file holds in place of a value x.
  enum class Form { plain, plus_one, minus_exponential };

  std::string name;
  std::vector<int64_t> shape;
  std::vector<Part> parts;
  Form form = Form::plain;
  /// Counted from 0; none outside the layers.
  std::optional<int64_t> layer;

  [[nodiscard]] Tensor to_file(const Tensor& values) const;
  [[nodiscard]] Tensor from_file(const Tensor& values) const;
};

/// Where each of the model's `tensors` goes. Throws InputError for one that llama.cpp has no place for.
std::vector<MappedTensor> map_tensors(const DecoderConfig& config, const std::vector<ModelTensor>& tensors,
                                      const Architecture& architecture);

}  // namespace burnish::gguf
