#include "engine/merge.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/strings.h"
#include "model/loading/generation_config.h"
#include "model/loading/processor_files.h"

namespace burnish {

namespace {

/// PEFT puts adapters on the towers too when their modules have the targets' names. On text alone, those stay zero.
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

}  // namespace

MergeReport merge_adapter(const ModelSpec& model_spec, DType dtype, const Quantization& quantization,
                          const Path& folder) {
  const auto read = [&](const Weight& weight) {
    return read_weight(*model_spec.weights.source_of(weight), weight.spec(), dtype, quantization).to(at::kFloat);
  };
  // The members of a stack come one after another and may share their adapter's matrices, so those are read once.
  std::map<std::string, Tensor> factors;
  const auto factor = [&](const Weight& weight) {
    Tensor& value = factors[weight.spec().name];
    if (!value.defined()) value = read(weight);
    return value;
  };
  const auto merged = [&](const ModelTensor& tensor) {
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
  refuse_trained_towers(model_spec);
  std::vector<TensorToSave> tensors = copies_of(model_spec.weights.towers());
  for (const ModelTensor& tensor : all) {
    if (predicts && config.tied && &tensor == &head) continue;
    tensors.push_back({model_spec.weights.saved_name(tensor.name), tensor.weight.spec().shape,
                       tensor.weight.spec().is_exact ? at::kFloat : dtype,
                       [&](int /*writer*/) { return merged(tensor); }});
    report.adapted_tensors += tensor.adapter ? 1 : 0;
  }
  // Once the head is untied, transformers ties nothing else either.
  for (const std::string& copy : report.untied ? config.names.embedding_copies : std::vector<std::string>()) {
    tensors.push_back({copy + ".weight", embedding.weight.spec().shape, dtype, [&](int) { return merged(embedding); }});
  }
  save_tensors(folder, model_stem, tensors);
  if (predicts) save_generation_config(model_spec.files, folder, {});
  copy_processor_files(model_spec.files, config, folder);
  write_config(config, dtype_name(dtype), folder);
  return report;
}

}  // namespace burnish
