#include "io/formats/tensor_files.h"

#include <optional>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json.h"
#include "io/formats/safetensors.h"
#include "io/formats/torch_file.h"

namespace burnish {
namespace {

constexpr const char* fetch_again = "The file is damaged or cut short. Copy or download it again.";

std::optional<Path> find_file(const Path& folder, const std::string& stem) {
  for (const std::string& name : tensor_file_names(stem)) {
    if (exists(folder / name)) return folder / name;
  }
  return std::nullopt;
}

std::vector<StoredTensor> list_tensors(const Path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  if (file->size() < 1024 && read_file(path).starts_with("version https://git-lfs")) {
    throw InputError(fmt::format("{}: is a Git LFS pointer, not the weights.", path.string()),
                     "Run `git lfs pull` in that folder.");
  }
  try {
    return path.extension() == ".bin" ? list_torch_file(file) : list_safetensors(file);
  } catch (const InputError& error) {
    throw InputError(error.problem(), error.remedy().empty() ? fetch_again : error.remedy()).at(path.string());
  }
}

}  // namespace

std::vector<std::string> tensor_file_names(const std::string& stem) {
  const std::string pickle = (stem == "model" ? "pytorch_model" : stem) + ".bin";
  return {stem + ".safetensors", stem + ".safetensors.index.json", pickle, pickle + ".index.json"};
}

std::map<std::string, std::string> read_shard_index(const Path& index) {
  const Json json = read_json_object(index);
  if (!has(json, "weight_map") || !json["weight_map"].is_object()) {
    throw InputError(fmt::format("{}: has no \"weight_map\".", index.string()), fetch_again);
  }
  const std::string extension = index.stem().stem().extension();
  std::map<std::string, std::string> shards;
  for (const auto& [name, shard] : json["weight_map"].items()) {
    const std::string& file = shards[name] = shard.is_string() ? shard.get<std::string>() : "";
    if (!stays_inside(file) || !file.ends_with(extension)) {
      throw InputError(fmt::format("{}: the shard of {} is {}, but must be a {} file inside the folder.",
                                   index.string(), in_quotes(name), describe(shard), extension),
                       "Correct the index, or use another revision or model.");
    }
  }
  return shards;
}

bool TensorFiles::exist(const Path& folder, const std::string& stem) { return find_file(folder, stem).has_value(); }

TensorFiles::TensorFiles(const Path& folder, const std::string& stem) : path_(find_file(folder, stem).value_or("")) {
  if (path_.empty()) {
    const std::vector<std::string> names = tensor_file_names(stem);
    throw InputError(fmt::format("{}: has no {} or {}, nor an index of shards.", folder.string(), names[0], names[2]),
                     "Name a folder that save_pretrained wrote, with all its files.");
  }
  if (path_.extension() != ".json") {
    add_file(path_);
    return;
  }
  std::set<std::string> shards;
  for (const auto& [name, shard] : read_shard_index(path_)) {
    if (!exists(folder / shard)) {
      throw InputError(
          fmt::format("{}: is missing, and with it the tensor {}.", (folder / shard).string(), in_quotes(name)),
          "Copy or download all the shards.");
    }
    if (shards.insert(shard).second) add_file(folder / shard);
  }
}

void TensorFiles::add_file(const Path& path) {
  for (const StoredTensor& tensor : list_tensors(path)) {
    if (tensors_.emplace(tensor.info.name, tensor).second) continue;
    throw InputError(
        fmt::format("{}: tensor {}: it is in another shard too.", path.string(), in_quotes(tensor.info.name)),
        "Keep the shards of one checkpoint only.");
  }
}

const StoredTensor* TensorFiles::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

const StoredTensor& TensorFiles::at(const std::string& name, const std::vector<int64_t>& shape) const {
  constexpr const char* remedy = "Check that these weights and the config belong together.";
  const StoredTensor* tensor = find(name);
  if (tensor == nullptr) {
    throw InputError(fmt::format("{}: the tensor {} is missing.", path_.string(), in_quotes(name)), remedy);
  }
  if (tensor->info.shape != shape) {
    throw InputError(fmt::format("{}: the tensor {} has shape {}, but must have {}.", tensor->file->path().string(),
                                 in_quotes(name), tensor->info.shape, shape),
                     remedy);
  }
  return *tensor;
}

}  // namespace burnish
