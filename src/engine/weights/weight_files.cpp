#include "engine/weights/weight_files.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "model/adapters/lora.h"
#include "model/loading/expert_names.h"
#include "store/saved_formats.h"

namespace burnish {
namespace {

/// At the precision of `copy`. It goes a piece at a time, since no rank may hold a whole table.
bool same_values(const StoredTensor& copy, const StoredTensor& original) {
  constexpr int64_t piece = 1 << 20;
  const int64_t count = c10::multiply_integers(original.info.shape);
  for (int64_t begin = 0; begin < count; begin += piece) {
    const Range range{begin, std::min(begin + piece, count)};
    const Tensor values = read_run(copy, range, dtype_of(copy));
    if (!values.equal(read_run(original, range, dtype_of(original)).to(values.dtype()))) return false;
  }
  return true;
}

/// Tensor files that remember which of their tensors have been accounted for.
class Inventory {
 public:
  Inventory(const Path& folder, const std::string& stem, bool compares = true, const SavedFormat& format = {})
      : files_(folder, stem), compares_(compares), format_(format) {}

  [[nodiscard]] bool has(const std::string& name) const {
    return files_.find(name) != nullptr || (format_ && files_.find(name_of_codes(name, format_)) != nullptr);
  }

  [[nodiscard]] std::optional<int64_t> rows_of(const std::string& name) const {
    const StoredTensor* tensor = files_.find(name);
    return tensor != nullptr && !tensor->info.shape.empty() ? std::optional(tensor->info.shape[0]) : std::nullopt;
  }

  WeightSource take(const std::string& name, const WeightSpec& spec) {
    WeightSource source = WeightSource::find(files_, name, spec, format_);
    taken_.insert(source.tensor.info.name);
    for (const auto& [part, tensor] : source.parts) taken_.insert(tensor.info.name);
    return source;
  }

  /// Accounts for a tensor that should only repeat `original`, if it is there.
  void take_duplicate(const std::string& name, const StoredTensor& original, const std::string& remedy) {
    if (!has(name) || taken_.contains(name)) return;
    const StoredTensor copy = take(name, {.shape = original.info.shape}).tensor;
    if (!compares_ || same_values(copy, original)) return;
    throw InputError(fmt::format("{}: the tensor {} differs from {} of the base model.", files_.path().string(),
                                 in_quotes(name), in_quotes(original.info.name)),
                     remedy);
  }

  /// Accounts for the tensors of a module that the model leaves out.
  void pass_over(const std::string& prefix) {
    for (const auto& [name, tensor] : files_.tensors()) {
      if (name.starts_with(prefix)) taken_.insert(name);
    }
  }

  /// The tensors of the towers, with or without the trunk's name in front.
  std::vector<WeightSource> take_towers(const ModuleNames& names, const std::string& prefix = "") {
    std::vector<WeightSource> tensors;
    for (const auto& entry : files_.tensors()) {
      const auto holds_it = [&](const std::string& tower) {
        return entry.first.starts_with(fmt::format("{}{}.", prefix, tower)) ||
               entry.first.starts_with(fmt::format("{}{}{}.", prefix, names.trunk, tower));
      };
      if (std::ranges::none_of(names.towers, holds_it)) continue;
      taken_.insert(entry.first);
      // Only in FP8 do the codes tell a matrix's shape. The multi-token heads of published models are saved so.
      const bool is_fp8 = format_.kind == SavedFormat::Kind::fp8;
      if (is_fp8 && entry.first.ends_with("_scale_inv")) continue;
      const auto packed = is_fp8 ? find_packed(files_, entry.first, format_) : std::nullopt;
      tensors.push_back(packed.value_or(WeightSource{entry.second}));
    }
    return tensors;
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
  bool compares_;
  SavedFormat format_;
  std::set<std::string> taken_;
};

std::string respelled(std::string name, const std::vector<std::pair<std::string, std::string>>& spellings) {
  const size_t start = name.starts_with(LoraConfig::tensor_prefix) ? std::strlen(LoraConfig::tensor_prefix) : 0;
  for (const auto& [ours, theirs] : spellings) {
    if (name.compare(start, ours.size(), ours) == 0) return name.replace(start, ours.size(), theirs);
  }
  return name;
}

/// The other names that a tied embedding may have.
std::vector<std::string> tied_copies(const ModuleNames& names) {
  std::vector<std::string> copies = {names.head + ".weight", respelled(names.head + ".weight", names.published)};
  for (const std::string& module : names.embedding_copies) {
    copies.insert(copies.end(), {module + ".weight", module.substr(names.trunk.size()) + ".weight"});
  }
  return copies;
}

void take_head_bias(Inventory& base, const DecoderConfig& config) {
  const std::string& name = config.names.head_bias;
  if (name.empty() || !base.has(name)) return;
  const StoredTensor bias = base.take(name, {.shape = {1, config.vocabulary}}).tensor;
  if (!read_tensor(bias).any().item<bool>()) return;
  throw InputError(fmt::format("{}: the tensor {} is not zero, which Burnish does not support.",
                               bias.file->path().string(), in_quotes(name)),
                   "Use a model without that bias.");
}

/// The name under which the files hold a tensor, if they do.
std::string name_in(const Inventory& files, const DecoderConfig& config, const std::string& name) {
  const ModuleNames& names = config.names;
  for (const std::string& spelling : {name, in_other_version(config, name), respelled(name, names.published)}) {
    if (files.has(spelling)) return spelling;
    if (spelling.starts_with(names.trunk) && files.has(spelling.substr(names.trunk.size()))) {
      return spelling.substr(names.trunk.size());
    }
  }
  // Of tied tensors, a writer may keep any.
  if (config.tied && name == names.embedding + ".weight") {
    for (const std::string& copy : tied_copies(names)) {
      if (files.has(copy)) return copy;
    }
  }
  return name;
}

/// The experts' matrices that the checkpoint has as parts of fused tensors, by the names that they have by themselves.
std::map<std::string, WeightSource> take_fused_experts(Inventory& base, const DecoderConfig& config) {
  std::map<std::string, WeightSource> sources;
  for (const ExpertNames& names : expert_names(config)) {
    for (const ExpertPart part : expert_parts) {
      const std::string name = name_in(base, config, names.fused_parameter(part));
      if (names.storage() != MixtureConfig::Storage::modules || !base.has(name)) continue;
      const auto [shape, first_output, outputs] = names.fused_place(part);
      const StoredTensor fused = base.take(name, {.shape = shape}).tensor;
      const int64_t row_bytes = fused.info.bytes() / (shape[0] * shape[1]);
      for (int64_t expert = 0; expert < names.experts(); ++expert) {
        StoredTensor& matrix = sources[names.module(expert, part) + ".weight"].tensor = fused;
        matrix.info.shape = {outputs, shape[2]};
        matrix.offset += (expert * shape[1] + first_output) * row_bytes;
      }
    }
  }
  return sources;
}

bool holds_weights(const Path& folder) {
  return std::ranges::any_of(std::filesystem::directory_iterator(folder), [](const auto& entry) {
    const std::string name = entry.path().filename();
    return (name.starts_with(model_stem) && name.ends_with(".safetensors")) ||
           (name.starts_with("pytorch_model") && name.ends_with(".bin"));
  });
}

std::map<std::string, WeightSource> assumed_sources(const DecoderConfig& config, const Model& model) {
  const Json& named = has(config.json, "dtype") ? config.json["dtype"] : config.json.value("torch_dtype", Json());
  const char* dtype = named == "bfloat16" ? "BF16" : named == "float16" ? "F16" : "F32";
  std::map<std::string, WeightSource> sources;
  for (const Parameter& parameter : model.parameters) {
    if (parameter.start != Parameter::Start::checkpoint) continue;
    const WeightSpec& spec = parameter.weight.spec();
    WeightSource& source = sources[spec.name];
    source.tensor.info.dtype = dtype;
    const bool only_stacks = config.quantized.kind == SavedFormat::Kind::mxfp4;
    const bool only_matrices = config.quantized.kind == SavedFormat::Kind::bitsandbytes;
    if (spec.use != WeightUse::other &&
        (spec.shape.size() == 3 && spec.members.empty() ? !only_matrices : !only_stacks))
      source.format = config.quantized;
  }
  return sources;
}

}  // namespace

WeightFiles::WeightFiles(const ModelFiles& files, const DecoderConfig& config, const Tuning& tuning, const Model& model)
    : are_assumed_(!files.needs_weights && (!holds_weights(files.base) ||
                                            (files.adapter && !TensorFiles::exist(*files.adapter, adapter_stem)))) {
  if (are_assumed_) {
    sources_ = assumed_sources(config, model);
    return;
  }
  Inventory base(files.base, model_stem, files.needs_weights, config.quantized);
  std::optional<Inventory> adapter;
  if (files.adapter) adapter.emplace(*files.adapter, adapter_stem, files.needs_weights);

  std::optional<Inventory> value_head;
  if (const Path own = files.adapter.value_or(files.base);
      (tuning.value_head || tuning.score_is_value_head) && TensorFiles::exist(own, value_head_stem)) {
    value_head.emplace(own, value_head_stem);
  }
  const std::map<std::string, WeightSource> fused = take_fused_experts(base, config);
  const auto take_from_base = [&](const std::string& source, const WeightSpec& spec) {
    return fused.contains(source) ? fused.at(source) : base.take(name_in(base, config, source), spec);
  };
  std::map<std::string, StoredTensor> originals;
  const std::array tables = {config.names.embedding + ".weight", config.names.head + ".weight"};
  for (const auto& [weight, start, source, deviation, rows] : model.parameters) {
    const std::string& name = weight.spec().name;
    if (const WeightSpec& spec = weight.spec(); !spec.members.empty()) {
      std::vector<WeightSource> members;
      members.reserve(spec.members.size());
      for (size_t i = 0; i < spec.members.size(); ++i)
        members.push_back(sources_[spec.members[i]] = take_from_base(spec.members[i], spec.member(i)));
      sources_[name] = WeightSource::of_stack(std::move(members));
      continue;
    }
    if (!rows.empty() && tuning.has_new_token_rows) {
      sources_[name] = {.tensor = originals.at(source), .rows = rows};
      continue;
    }
    const bool is_table = std::ranges::count(tables, source) > 0;
    if (start == Parameter::Start::checkpoint && rows.empty()) {
      const WeightSpec saved = is_table ? WeightSpec{.shape = {config.saved_vocabulary, config.width}} : weight.spec();
      sources_[name] = take_from_base(source, saved);
      originals[source] = sources_[name].tensor;
    }
    if (value_head && is_in_value_head(name)) sources_[name] = value_head->take(name, weight.spec());
    if (tuning.score_is_value_head && name.ends_with(config.names.score + ".weight"))
      sources_[name] = value_head->take(value_head_module + std::string(".weight"), weight.spec());
    if (start == Parameter::Start::earlier_adapter)
      sources_[name] = adapter->take(name_in(*adapter, config, source), weight.spec());
    const bool is_on_top = tuning.beneath && name.find(".lora_") != std::string::npos;
    if (!adapter || is_on_top || !name.starts_with(LoraConfig::tensor_prefix)) continue;
    if (name == LoraConfig::tensor_prefix + config.names.score + ".weight") {
      if (!tuning.adapter_has_score) continue;
      if (!adapter->has(name)) {
        throw InputError(fmt::format("{}: the reward head {} is missing.", files.adapter->string(), in_quotes(name)),
                         "The adapter was saved without it, and cannot give its scores again. Train it anew.");
      }
    }
    // A job may add tokens to an adapter's own table too.
    WeightSpec held = weight.spec();
    if (is_table && rows.empty())
      held.shape[0] = std::min(held.shape[0], adapter->rows_of(name).value_or(held.shape[0]));
    sources_[name] = adapter->take(name_in(*adapter, config, name), held);
  }
  if (tuning.head == Head::score) {
    base.pass_over(config.names.head + ".");
    base.pass_over(respelled(config.names.head + ".", config.names.published));
    if (adapter) adapter->pass_over(LoraConfig::tensor_prefix + config.names.head + ".");
  }

  if (config.tied) {
    const StoredTensor& embedding = originals.at(config.names.embedding + ".weight");
    for (const std::string& copy : tied_copies(config.names)) {
      base.take_duplicate(copy, embedding,
                          "config.json says that they are tied. Set \"tie_word_embeddings\" to false there.");
    }
    originals[config.names.head + ".weight"] = embedding;
  }
  take_head_bias(base, config);
  towers_ = base.take_towers(config.names);
  if (base.has(respelled(tables[0], config.names.published))) spellings_ = config.names.published;
  // Saving them must not be the first thing that fails.
  if (tuning.trains && !tuning.lora) copies_of(towers_);
  std::vector<std::string> unread = config.names.buffers;
  // These serve only to quantise a cache.
  if (config.quantized) unread.insert(unread.end(), {".k_scale", ".v_scale"});
  base.refuse_leftovers(unread);
  if (!adapter) return;

  // PEFT saves the tables too when they are adapted. Of resized ones, it also saves what a tied head or a wrapper
  // repeats.
  for (const std::string& module : {config.names.embedding, config.names.head}) {
    if (!originals.contains(module + ".weight")) continue;
    if (config.vocabulary != config.saved_vocabulary || config.tied)
      adapter->pass_over(LoraConfig::tensor_prefix + module + ".token_adapter.");
    for (const char* part : {".weight", ".base_layer.weight", ".original_module.weight", ".modules_to_save.weight"}) {
      const std::string name = LoraConfig::tensor_prefix + module + part;
      if (adapter->rows_of(name).value_or(config.saved_vocabulary) != config.saved_vocabulary) adapter->pass_over(name);
      adapter->take_duplicate(name, originals.at(module + ".weight"),
                              "The adapter was trained on another base. Name that with --model_name_or_path.");
    }
  }
  adapted_towers_ = adapter->take_towers(config.names, LoraConfig::tensor_prefix);
  adapter->refuse_leftovers({});
}

std::string WeightFiles::saved_name(const std::string& name) const {
  return name.starts_with(LoraConfig::tensor_prefix) ? name : respelled(name, spellings_);
}

std::vector<TensorToSave> copies_of(const std::vector<WeightSource>& sources, int rank) {
  std::vector<TensorToSave> copies;
  for (const WeightSource& source : sources) {
    const StoredTensor& tensor = source.tensor;
    if (tensor.info.dtype == "U8" || tensor.info.dtype == "I32") {
      throw InputError(fmt::format("{}: the tensor {} is quantised, and cannot be saved beside dense weights.",
                                   tensor.file->path().string(), in_quotes(tensor.info.name)),
                       "Name the dense model in --model_name_or_path.");
    }
    const auto make = [source, rank](int writer) {
      return writer == rank ? read_weight(source, {.shape = source.tensor.info.shape}, at::kFloat, {}) : Tensor();
    };
    copies.push_back({tensor.info.name, tensor.info.shape, source.format ? at::kBFloat16 : dtype_of(tensor), make});
  }
  return copies;
}

const WeightSource* WeightFiles::source_of(const Weight& weight) const {
  const auto found = sources_.find(weight.spec().name);
  return found == sources_.end() ? nullptr : &found->second;
}

}  // namespace burnish
