#include "engine/merge.h"

#include <algorithm>

#include "model/generation_config.h"

namespace burnish {

MergeReport merge_adapter(const Blueprint& blueprint, DType dtype, const Quantization& quantization,
                          const Path& folder) {
  const auto read = [&](const Weight& weight) {
    return as_dense(read_weight(*blueprint.weights.source_of(weight), weight.spec(), dtype, quantization))
        .to(at::kFloat);
  };
  const auto merged = [&](const ModelTensor& tensor) {
    Tensor value = read(tensor.weight);
    if (const auto& adapter = tensor.adapter) {
      const Tensor update = read(adapter->up).mm(read(adapter->down));
      value.add_(tensor.transposed ? update.t() : update, adapter->scale);
    }
    return value;
  };

  DecoderConfig config = blueprint.config;
  const std::vector<ModelTensor>& all = blueprint.model.tensors;
  const ModelTensor& embedding = *std::ranges::find(all, config.names.embedding + ".weight", &ModelTensor::name);
  const ModelTensor& head = *std::ranges::find(all, config.names.head + ".weight", &ModelTensor::name);
  config.tied = head.weight == embedding.weight && !head.adapter && !embedding.adapter;

  MergeReport report{.untied = config.tied != blueprint.config.tied};
  std::vector<TensorToSave> tensors;
  for (const ModelTensor& tensor : all) {
    if (config.tied && &tensor == &head) continue;
    tensors.push_back({tensor.name, tensor.weight.spec().shape, dtype, [&] { return merged(tensor); }});
    report.adapted_tensors += tensor.adapter ? 1 : 0;
  }
  save_tensors(folder, model_stem, tensors);
  save_generation_config(blueprint.files, folder, {});
  write_config(config, dtype_name(dtype), folder);
  return report;
}

}  // namespace burnish
