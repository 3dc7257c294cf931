#include "engine/weights/merge.h"

#include <cmath>

#include "model/loading/generation_config.h"
#include "model/loading/processor_files.h"

namespace burnish {

MergeReport save_merged(MergedWeights& weights, DType dtype, const Path& folder) {
  const ModelSpec& model_spec = weights.model_spec();
  const DecoderConfig& config = weights.config();
  const std::vector<ModelTensor>& all = model_spec.model.tensors;
  const ModelTensor& embedding = weights.tensor(config.names.embedding + ".weight");
  const bool predicts = model_spec.tuning.head == Head::tokens;

  MergeReport report{.untied = config.tied != model_spec.config.tied};
  refuse_trained_towers(model_spec);
  std::vector<TensorToSave> tensors = copies_of(model_spec.weights.towers());
  for (const ModelTensor& tensor : all) {
    if (predicts && config.tied && &tensor == &all.back()) continue;
    tensors.push_back({model_spec.weights.saved_name(tensor.name), tensor.weight.spec().shape,
                       tensor.weight.spec().is_exact ? at::kFloat : dtype,
                       [&](int /*writer*/) { return weights.merged(tensor); }});
    report.adapted_tensors += tensor.adapter ? 1 : 0;
  }
  // Once the head is untied, transformers ties nothing else either.
  for (const std::string& copy : report.untied ? config.names.embedding_copies : std::vector<std::string>()) {
    tensors.push_back(
        {copy + ".weight", embedding.weight.spec().shape, dtype, [&](int) { return weights.merged(embedding); }});
  }
  save_tensors(folder, model_stem, tensors);
  if (const ModelFiles& files = model_spec.files; files.has_foreign_value_head) {
    const TensorFiles head(files.adapter.value_or(files.base), value_head_stem);
    std::vector<WeightSource> parts;
    for (const auto& [name, tensor] : head.tensors()) parts.push_back({tensor});
    save_tensors(folder, value_head_stem, copies_of(parts));
  }
  if (predicts) save_generation_config(model_spec.files, folder, {});
  copy_processor_files(model_spec.files, config, folder);
  write_config(config, dtype_name(dtype), folder);
  return report;
}

double rounding_share(MergedWeights& weights, DType dtype) {
  const auto squares = [](const Tensor& x) { return x.square().sum(at::kDouble).item<double>(); };
  double update = 0;
  double rounding = 0;
  for (const ModelTensor& tensor : weights.model_spec().model.tensors) {
    const bool is_whole_copy = tensor.weight.spec().name.starts_with(LoraConfig::tensor_prefix);
    if (!tensor.adapter && !tensor.token_rows.weight && !is_whole_copy) continue;
    const Tensor value = weights.merged(tensor);
    rounding += squares(value - value.to(dtype));
    // A whole copy's own change is not known here, and leaving it out errs towards more bits.
    update += squares(value - weights.read(tensor.weight));
  }
  return rounding == 0 ? 0 : std::sqrt(rounding / update);
}

}  // namespace burnish
