#include "engine/weight_files.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "model/lora.h"

namespace burnish {
namespace {

/// Tensor files that remember which of their tensors have been accounted for.
class Inventory {
 public:
  Inventory(const Path& folder, const std::string& stem) : files_(folder, stem) {}

  [[nodiscard]] bool has(const std::string& name) const { return files_.find(name) != nullptr; }

  WeightSource take(const std::string& name, const WeightSpec& spec) {
    WeightSource source = WeightSource::find(files_, name, spec);
    taken_.insert(name);
    for (const auto& [part, tensor] : source.parts) taken_.insert(tensor.info.name);
    return source;
  }

  /// Accounts for a tensor that should only repeat `original`, if it is there.
  void take_duplicate(const std::string& name, const StoredTensor& original, const std::string& remedy) {
    if (!has(name) || taken_.contains(name)) return;
    const Tensor copy = read_tensor(take(name, {.shape = original.info.shape}).tensor);
    const Tensor first = read_tensor(original);
    if (copy.equal(first.to(copy.dtype()))) return;
    throw InputError(fmt::format("{}: the tensor {} differs from {} of the base model.", files_.path().string(),
                                 in_quotes(name), in_quotes(original.info.name)),
                     remedy);
  }

  void refuse_leftovers(const std::vector<std::string>& harmless_endings) const {
    for (const auto& [name, tensor] : files_.tensors()) {
      const auto ends_it = [&](const std::string& ending) { return name.ends_with(ending); };
      if (taken_.contains(name) || std::ranges::any_of(harmless_endings, ends_it)) continue;
      throw InputError(
          fmt::format("{}: the tensor {} matches nothing in the model.", tensor.file->path().string(), in_quotes(name)),
          "Check that these weights and the config belong together.");
    }
  }

 private:
  TensorFiles files_;
  std::set<std::string> taken_;
};

/// The name under which the checkpoint holds a tensor, if it does.
std::string name_in(const Inventory& base, const DecoderConfig& config, const std::string& name) {
  const ModuleNames& names = config.names;
  if (base.has(name)) return name;
  if (name.starts_with(names.trunk) && base.has(name.substr(names.trunk.size()))) {
    return name.substr(names.trunk.size());
  }
  // Of two tied tensors, some writers keep the head.
  if (config.tied && name == names.embedding + ".weight" && base.has(names.head + ".weight")) {
    return names.head + ".weight";
  }
  return name;
}

}  // namespace

WeightFiles::WeightFiles(const ModelFiles& files, const DecoderConfig& config, const Model& model) {
  Inventory base(files.base, model_stem);
  std::optional<Inventory> adapter;
  if (files.adapter) adapter.emplace(*files.adapter, adapter_stem);

  std::map<std::string, StoredTensor> originals;
  for (const auto& [weight, start, source] : model.parameters) {
    const std::string& name = weight.spec().name;
    if (start == Parameter::Start::checkpoint) {
      sources_[name] = base.take(name_in(base, config, source), weight.spec());
      originals[source] = sources_[name].tensor;
    }
    if (adapter && name.starts_with(LoraConfig::tensor_prefix)) sources_[name] = adapter->take(name, weight.spec());
  }

  if (config.tied) {
    const StoredTensor& embedding = originals.at(config.names.embedding + ".weight");
    base.take_duplicate(config.names.head + ".weight", embedding,
                        "config.json says that they are tied. Set \"tie_word_embeddings\" to false there.");
    originals[config.names.head + ".weight"] = embedding;
  }
  base.refuse_leftovers(config.names.buffers);
  if (!adapter) return;

  // PEFT saves the embeddings too when they are adapted or were resized.
  for (const std::string& module : {config.names.embedding, config.names.head}) {
    for (const char* part : {".weight", ".base_layer.weight"}) {
      adapter->take_duplicate(LoraConfig::tensor_prefix + module + part, originals.at(module + ".weight"),
                              "The adapter was trained on another base. Name that with --model_name_or_path.");
    }
  }
  adapter->refuse_leftovers({});
}

const WeightSource* WeightFiles::source_of(const Weight& weight) const {
  const auto found = sources_.find(weight.spec().name);
  return found == sources_.end() ? nullptr : &found->second;
}

}  // namespace burnish
