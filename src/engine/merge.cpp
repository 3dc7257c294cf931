#include "engine/merge.h"

#include <algorithm>
#include <map>

#include "model/loading/generation_config.h"

namespace burnish {

MergeReport merge_adapter(const ModelSpec& model_spec, DType dtype, const Quantization& quantization,
                          const Path& folder) {
  const auto read = [&](const Weight& weight) {
    return read_weight(*model_spec.weights.source_of(weight), weight.spec(), dtype, quantization).to(at::kFloat);
  };
  // A layer's experts come one after another and may share their adapter's matrices, so those are read once.
  std::map<std::string, Tensor> factors;
  const auto factor = [&](const Weight& weight) {
    Tensor& value = factors[weight.spec().name];
    if (!value.defined()) value = read(weight);
    return value;
  };
  const auto merged = [&](const ModelTensor& tensor) {
    Tensor value = read(tensor.weight);
    if (const auto& adapter = tensor.adapter) {
      const Tensor update = adapter->part_of_up(factor(adapter->up)).mm(adapter->part_of_down(factor(adapter->down)));
      value.add_(tensor.transposed ? update.t() : update, adapter->scale);
    }
    for (const auto& [token, row, count] : tensor.token_rows.runs)
      value.narrow(0, token, count).copy_(read(tensor.token_rows.weight).narrow(0, row, count));
    const bool may_share =
        tensor.adapter ? tensor.adapter->slice.has_value() : tensor.weight.spec().use == WeightUse::linear;
    if (!may_share) factors.clear();
    return value;
  };

  DecoderConfig config = model_spec.config;
  const std::vector<ModelTensor>& all = model_spec.model.tensors;
  const ModelTensor& embedding = *std::ranges::find(all, config.names.embedding + ".weight", &ModelTensor::name);
  const ModelTensor& head = all.back();
  const bool predicts = model_spec.tuning.head == Head::tokens;
  if (predicts) {
    config.tied = head.weight == embedding.weight && !head.adapter && !embedding.adapter &&
                  head.token_rows.weight == embedding.token_rows.weight;
  }

  MergeReport report{.untied = config.tied != model_spec.config.tied};
  std::vector<TensorToSave> tensors;
  for (const ModelTensor& tensor : all) {
    if (predicts && config.tied && &tensor == &head) continue;
    tensors.push_back({tensor.name, tensor.weight.spec().shape, dtype, [&](int /*writer*/) { return merged(tensor); }});
    report.adapted_tensors += tensor.adapter ? 1 : 0;
  }
  // Once the head is untied, transformers ties nothing else either.
  for (const std::string& copy : report.untied ? config.names.embedding_copies : std::vector<std::string>()) {
    tensors.push_back({copy + ".weight", embedding.weight.spec().shape, dtype, [&](int) { return merged(embedding); }});
  }
  save_tensors(folder, model_stem, tensors);
  if (predicts) save_generation_config(model_spec.files, folder, {});
  write_config(config, dtype_name(dtype), folder);
  return report;
}

}  // namespace burnish
