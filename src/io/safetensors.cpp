#include "io/safetensors.h"

#include <algorithm>
#include <bit>
#include <regex>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/json.h"

namespace burnish {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors are little-endian");

constexpr uint64_t max_header_bytes = 100'000'000;
constexpr const char* fetch_again = "The file is damaged or cut short. Copy or download it again.";

Path single_path(const Path& folder, const std::string& stem) { return folder / (stem + ".safetensors"); }
Path index_path(const Path& folder, const std::string& stem) { return folder / (stem + ".safetensors.index.json"); }

int64_t element_bytes(const std::string& dtype) {
  if (dtype == "BOOL" || dtype == "U8" || dtype == "I8" || dtype.starts_with("F8_")) return 1;
  if (dtype == "BF16" || dtype == "F16" || dtype == "I16" || dtype == "U16") return 2;
  if (dtype == "F32" || dtype == "I32" || dtype == "U32") return 4;
  if (dtype == "F64" || dtype == "I64" || dtype == "U64") return 8;
  throw InputError(fmt::format("the type {} is not known.", in_quotes(dtype)), "Save the weights in bf16 or fp32.");
}

std::vector<int64_t> sizes_at(const Json& entry, const char* key) {
  const auto is_size = [](const Json& value) { return value.is_number_unsigned() && value.get<int64_t>() >= 0; };
  if (!has(entry, key) || !entry[key].is_array() || !std::all_of(entry[key].begin(), entry[key].end(), is_size)) {
    throw InputError(fmt::format("\"{}\" is not a list of sizes.", key), fetch_again);
  }
  return entry[key].get<std::vector<int64_t>>();
}

std::string read_header(const InputFile& file) {
  uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > max_header_bytes || static_cast<int64_t>(length) + 8 > file.size()) {
    const bool is_pointer = file.size() < 1024 && read_file(file.path()).starts_with("version ");
    throw InputError(fmt::format("{}: is {}.", file.path().string(),
                                 is_pointer ? "a Git LFS pointer, not the weights" : "not a whole safetensors file"),
                     is_pointer ? "Run `git lfs pull` in that folder." : fetch_again);
  }
  std::string header(length, ' ');
  file.read(8, std::as_writable_bytes(std::span(header)));
  return header;
}

void write_one_file(const Path& path, std::span<const TensorInfo> tensors, size_t begin, size_t end,
                    const std::function<void(size_t, AtomicFile&)>& write) {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  int64_t offset = 0;
  for (const TensorInfo& info : tensors.subspan(begin, end - begin)) {
    header[info.name] = {
        {"dtype", info.dtype}, {"shape", info.shape}, {"data_offsets", {offset, offset + info.bytes()}}};
    offset += info.bytes();
  }
  std::string text = to_line(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();

  AtomicFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(text);
  for (size_t i = begin; i < end; ++i) write(i, file);
  file.commit();
}

}  // namespace

int64_t TensorInfo::bytes() const {
  int64_t total = element_bytes(dtype);
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(total, size, &total)) throw InputError("its shape is impossibly large.", fetch_again);
  }
  return total;
}

bool TensorFiles::exist(const Path& folder, const std::string& stem) {
  return std::filesystem::exists(single_path(folder, stem)) || std::filesystem::exists(index_path(folder, stem));
}

TensorFiles::TensorFiles(const Path& folder, const std::string& stem) : path_(single_path(folder, stem)) {
  if (!exist(folder, stem)) {
    throw InputError(fmt::format("{}: has no {}.safetensors, nor an index of shards.", folder.string(), stem),
                     "Weights in a .bin file are not read. Load them in Python and call save_pretrained.");
  }
  if (std::filesystem::exists(path_)) {
    add_file(path_);
    return;
  }

  path_ = index_path(folder, stem);
  const Json index = read_json_object(path_);
  if (!has(index, "weight_map") || !index["weight_map"].is_object()) {
    throw InputError(fmt::format("{}: has no \"weight_map\".", path_.string()), fetch_again);
  }
  std::set<std::string> shards;
  for (const auto& [name, shard] : index["weight_map"].items()) {
    if (!shard.is_string() || !stays_inside(shard.get<std::string>())) {
      throw InputError(fmt::format("{}: the shard of {} is {}, but must be a file inside the folder.", path_.string(),
                                   in_quotes(name), describe(shard)),
                       "Correct the index.");
    }
    if (shards.insert(shard.get<std::string>()).second) add_file(folder / shard.get<std::string>());
  }
}

void TensorFiles::add_file(const Path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string header = read_header(*file);
  const int64_t data_start = 8 + std::ssize(header);
  const Json entries = parse_json(header, path.string());
  if (!entries.is_object()) throw InputError(fmt::format("{}: has no list of tensors.", path.string()), fetch_again);

  for (const auto& [name, entry] : entries.items()) {
    if (name == "__metadata__") continue;
    try {
      TensorInfo info{name, field<std::string>(entry, "dtype"), sizes_at(entry, "shape")};
      const std::vector<int64_t> range = sizes_at(entry, "data_offsets");
      if (range.size() != 2 || range[1] - range[0] != info.bytes()) {
        throw InputError("its offsets do not fit its shape.", fetch_again);
      }
      if (range[1] > file->size() - data_start) throw InputError("it ends after the file does.", fetch_again);
      if (!tensors_.emplace(name, StoredTensor{std::move(info), file, data_start + range[0]}).second) {
        throw InputError("it is in another shard too.", "Keep the shards of one checkpoint only.");
      }
    } catch (const InputError& error) {
      throw error.at(fmt::format("{}: tensor {}", path.string(), in_quotes(name)));
    }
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

void write_safetensors(const Path& folder, const std::string& stem, std::span<const TensorInfo> tensors,
                       const std::function<void(size_t, AtomicFile&)>& write, int64_t shard_bytes) {
  std::vector<size_t> cuts = {0};
  int64_t total = 0;
  int64_t in_shard = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (in_shard > 0 && in_shard + tensors[i].bytes() > shard_bytes) {
      cuts.push_back(i);
      in_shard = 0;
    }
    in_shard += tensors[i].bytes();
    total += tensors[i].bytes();
  }
  cuts.push_back(tensors.size());

  const size_t shards = cuts.size() - 1;
  std::set<Path> written;
  Json weight_map;
  for (size_t shard = 0; shard < shards; ++shard) {
    const Path path = shards == 1 ? single_path(folder, stem)
                                  : folder / fmt::format("{}-{:05}-of-{:05}.safetensors", stem, shard + 1, shards);
    write_one_file(path, tensors, cuts[shard], cuts[shard + 1], write);
    written.insert(path);
    for (size_t i = cuts[shard]; i < cuts[shard + 1]; ++i) weight_map[tensors[i].name] = path.filename().string();
  }
  if (shards > 1) {
    write_json(index_path(folder, stem), {{"metadata", {{"total_size", total}}}, {"weight_map", weight_map}});
    written.insert(index_path(folder, stem));
  }

  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (is_safetensors_of(stem, entry.path().filename()) && !written.contains(entry.path())) remove(entry.path());
  }
}

bool is_safetensors_of(const std::string& stem, const std::string& file_name) {
  static const std::regex ending(R"((-\d{5}-of-\d{5})?\.safetensors(\.index\.json)?)");
  return file_name.starts_with(stem) && std::regex_match(file_name.substr(stem.size()), ending);
}

}  // namespace burnish
