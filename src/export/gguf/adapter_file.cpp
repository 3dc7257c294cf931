#include "export/gguf/adapter_file.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish::gguf {
namespace {

[[noreturn]] void refuse_in_adapter(const ModelTensor& tensor, std::string_view how) {
  throw InputError(
      fmt::format("the adapter {} {}, which a GGUF adapter from Burnish cannot hold.", how, in_quotes(tensor.name)),
      "Leave adapter_only out, to write the whole model.");
}

void check_low_rank(const MergedWeights& weights) {
  const ModuleNames& names = weights.config().names;
  for (const ModelTensor& tensor : weights.model_spec().model.tensors) {
    if (tensor.weight.spec().name.starts_with(LoraConfig::tensor_prefix)) refuse_in_adapter(tensor, "replaces");
    if (tensor.token_rows.weight) refuse_in_adapter(tensor, "trains rows of");
    if (tensor.adapter && tensor.adapter->magnitude) refuse_in_adapter(tensor, "rescales, by DoRA, the rows of");
    // The base's file may have one table for both ends.
    const bool is_table = tensor.transposed ? tensor.weight.spec().use == WeightUse::other
                                            : tensor.name == names.head + ".weight" && weights.model_spec().config.tied;
    if (tensor.adapter && is_table) refuse_in_adapter(tensor, "changes the table");
  }
}

/// With the adapter's scale in it, which may differ from layer to layer where a file has one for all.
Tensor up_matrix(const MappedTensor& tensor, const MergedWeights& weights) {
  const ModelTensor& source = weights.tensor(tensor.parts[0].source);
  Tensor up_OR = weights.read(source.adapter->up) * source.adapter->scale;
  if (source.transposed) return up_OR;
  std::vector<Tensor> rows;
  rows.reserve(tensor.parts.size());
  for (const Part& part : tensor.parts) rows.push_back(part.view(up_OR).reshape({-1, up_OR.size(1)}));
  return at::cat(rows);
}

}  // namespace

std::vector<TensorEntry> write_adapter(AtomicFile& file, Metadata metadata, const std::vector<MappedTensor>& tensors,
                                       const MergedWeights& weights, Type type) {
  check_low_rank(weights);
  std::vector<TensorEntry> entries;
  std::vector<Tensor> values;
  for (const MappedTensor& tensor : tensors) {
    for (const Part& part : tensor.parts) {
      const ModelTensor& source = weights.tensor(part.source);
      if (source.adapter && !part.acts_on_outputs) refuse_in_adapter(source, "changes");
    }
    const std::optional<Adapter>& adapter = weights.tensor(tensor.parts[0].source).adapter;
    if (!adapter) continue;
    entries.push_back({tensor.name + ".lora_a", values.emplace_back(weights.read(adapter->down)).sizes().vec(), type});
    entries.push_back({tensor.name + ".lora_b", values.emplace_back(up_matrix(tensor, weights)).sizes().vec(), type});
  }
  metadata["general.type"] = std::string("adapter");
  metadata["adapter.type"] = std::string("lora");
  // To llama.cpp, this means a scale of 1.
  metadata["adapter.lora.alpha"] = 0.0F;
  file.write(header(metadata, entries));
  for (size_t i = 0; i < entries.size(); ++i)
    write_tensor(file, entries[i], [&] { return std::exchange(values[i], {}); });
  return entries;
}

Tensor read_adapted_tensor(const Reader& file, const std::vector<MappedTensor>& tensors, const MergedWeights& weights,
                           const std::string& name) {
  const auto matrix = [&](const std::string& own) {
    const std::vector<int64_t>& shape = file.tensors().at(own).shape;
    return read_values(file, own, 0, shape[0] * shape[1]).view(shape);
  };
  Tensor value = weights.read(weights.tensor(name).weight);
  for (const MappedTensor& tensor : tensors) {
    if (tensor.parts[0].source != name || !file.tensors().contains(tensor.name + ".lora_a")) continue;
    Tensor update = matrix(tensor.name + ".lora_b").mm(matrix(tensor.name + ".lora_a")).flatten();
    for (const Part& part : tensor.parts) {
      const Tensor place = part.view(value);
      place.add_(update.slice(0, 0, place.numel()).view(place.sizes()));
      update = update.slice(0, place.numel());
    }
  }
  return value;
}

}  // namespace burnish::gguf
