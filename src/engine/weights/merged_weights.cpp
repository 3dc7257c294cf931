#include "engine/weights/merged_weights.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "ops/dora.h"

namespace burnish {

MergedWeights::MergedWeights(const ModelSpec& model_spec, DType dtype, const Quantization& quantization)
    : model_spec_(model_spec), dtype_(dtype), quantization_(quantization), config_(model_spec.config) {
  for (const ModelTensor& one : model_spec.model.tensors) by_name_.emplace(one.name, &one);
  if (model_spec.tuning.head != Head::tokens) return;
  const ModelTensor& embedding = tensor(config_.names.embedding + ".weight");
  const ModelTensor& head = model_spec.model.tensors.back();
  config_.tied = head.weight == embedding.weight && !head.adapter && !embedding.adapter &&
                 head.token_rows.weight == embedding.token_rows.weight;
}

Tensor MergedWeights::read(const Weight& weight) const {
  return read_weight(*model_spec_.weights.source_of(weight), weight.spec(), dtype_, quantization_).to(at::kFloat);
}

const Tensor& MergedWeights::factor(const Weight& weight) {
  Tensor& value = factors_[weight.spec().name];
  if (!value.defined()) value = read(weight);
  return value;
}

Tensor MergedWeights::merged(const ModelTensor& tensor) {
  Tensor value = read(tensor.weight);
  if (const auto& adapter = tensor.adapter) {
    const auto add = [&](const Adapter& part, const Tensor& matrix) {
      const Tensor update = part.part_of_up(factor(part.up)).mm(part.part_of_down(factor(part.down)));
      matrix.add_(tensor.transposed ? update.t() : update, part.scale);
    };
    if (value.dim() == 2) add(*adapter, value);
    for (int64_t i = 0; value.dim() == 3 && i < value.size(0); ++i) {
      Adapter part = *adapter;
      part.slice = {i, value.size(0), 0, part.up.spec().shape[0]};
      add(part, value[i]);
    }
    if (adapter->magnitude) {
      const Tensor rows_OI = tensor.transposed ? value.t() : value;
      rows_OI.mul_(gains_to(read(adapter->magnitude), at::linalg_vector_norm(rows_OI, 2, 1)).unsqueeze(1));
    }
  }
  for (const auto& [token, row, count] : tensor.token_rows.runs)
    value.narrow(0, token, count).copy_(read(tensor.token_rows.weight).narrow(0, row, count));
  const bool may_share =
      tensor.adapter ? tensor.adapter->slice.has_value() : tensor.weight.spec().use == WeightUse::linear;
  if (!may_share) factors_.clear();
  return value;
}

void refuse_trained_towers(const ModelSpec& model_spec) {
  for (const WeightSource& source : model_spec.weights.adapted_towers()) {
    const StoredTensor& tensor = source.tensor;
    const std::string& name = tensor.info.name;
    if (name.ends_with(".lora_A.weight") ||
        (name.ends_with(".lora_B.weight") && !read_tensor(tensor).any().item<bool>()))
      continue;
    throw InputError(fmt::format("{}: the tensor {} changes a tower, which Burnish does not run.",
                                 tensor.file->path().string(), in_quotes(name)),
                     "Merge this adapter with PEFT.");
  }
}

}  // namespace burnish
