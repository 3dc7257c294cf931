#include "io/formats/safetensors.h"

#include <algorithm>
#include <bit>
#include <regex>
#include <set>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json.h"

namespace burnish {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors are little-endian");

constexpr uint64_t max_header_bytes = 100'000'000;

std::vector<int64_t> sizes_at(const Json& entry, const char* key) {
  const auto is_size = [](const Json& value) { return value.is_number_unsigned() && value.get<int64_t>() >= 0; };
  if (!has(entry, key) || !entry[key].is_array() || !std::all_of(entry[key].begin(), entry[key].end(), is_size)) {
    throw InputError(fmt::format("\"{}\" is not a list of sizes.", key));
  }
  return entry[key].get<std::vector<int64_t>>();
}

std::string read_header(const InputFile& file) {
  uint64_t length = 0;
  if (file.size() >= 8) file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (file.size() < 8 || std::cmp_greater(length, file.size() - 8))
    throw InputError("is not a whole safetensors file.");
  if (length > max_header_bytes) throw InputError("its header is larger than the 100 MB that safetensors allows.");
  std::string header(length, ' ');
  file.read(8, std::as_writable_bytes(std::span(header)));
  return header;
}

void refuse_overlaps(std::vector<StoredTensor>& tensors) {
  std::ranges::sort(tensors, {}, [](const StoredTensor& one) { return std::pair(one.offset, one.info.bytes()); });
  for (size_t i = 1; i < tensors.size(); ++i) {
    const StoredTensor& before = tensors[i - 1];
    if (before.offset + before.info.bytes() <= tensors[i].offset) continue;
    throw InputError(
        fmt::format("tensor {}: it overlaps {}.", in_quotes(tensors[i].info.name), in_quotes(before.info.name)));
  }
}

}  // namespace

std::vector<StoredTensor> list_safetensors(const std::shared_ptr<const InputFile>& file) {
  const std::string header = read_header(*file);
  const int64_t data_start = 8 + std::ssize(header);
  const int64_t data_bytes = file->size() - data_start;
  Json entries;
  try {
    entries = parse_json(header, "its header");
  } catch (const InputError& error) {
    throw InputError(error.problem());
  }
  if (!entries.is_object()) throw InputError("has no list of tensors.");

  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : entries.items()) {
    if (name == "__metadata__") continue;
    try {
      TensorInfo info{name, field<std::string>(entry, "dtype"), sizes_at(entry, "shape")};
      const std::vector<int64_t> range = sizes_at(entry, "data_offsets");
      if (range.size() != 2 || range[1] - range[0] != info.bytes())
        throw InputError("its offsets do not fit its shape.");
      if (range[1] > data_bytes) throw InputError("it ends after the file does.");
      tensors.push_back({std::move(info), file, data_start + range[0]});
    } catch (const InputError& error) {
      throw error.at("tensor " + in_quotes(name));
    }
  }
  refuse_overlaps(tensors);
  return tensors;
}

Shards::Shards(Path folder, std::string stem, std::vector<TensorInfo> tensors, int64_t shard_bytes, int least)
    : folder_(std::move(folder)), stem_(std::move(stem)), tensors_(std::move(tensors)) {
  for (const TensorInfo& tensor : tensors_) total_bytes_ += tensor.bytes();
  int64_t in_shard = 0;
  int64_t before = 0;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const int64_t bytes = tensors_[i].bytes();
    const bool has_its_share = std::ssize(cuts_) < least && before * least >= total_bytes_ * std::ssize(cuts_);
    if (in_shard > 0 && (has_its_share || in_shard + bytes > shard_bytes)) {
      cuts_.push_back(i);
      in_shard = 0;
    }
    in_shard += bytes;
    before += bytes;
  }
  cuts_.push_back(tensors_.size());
}

Path Shards::path_of(size_t shard) const {
  return folder_ / (stem_ + (size() == 1 ? "" : fmt::format("-{:05}-of-{:05}", shard + 1, size())) + ".safetensors");
}

std::unique_ptr<AtomicFile> Shards::start(size_t shard) const {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  int64_t offset = 0;
  for (size_t i = first(shard); i < first(shard + 1); ++i) {
    const TensorInfo& info = tensors_[i];
    header[info.name] = {
        {"dtype", info.dtype}, {"shape", info.shape}, {"data_offsets", {offset, offset + info.bytes()}}};
    offset += info.bytes();
  }
  std::string text = to_line(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();

  auto file = std::make_unique<AtomicFile>(path_of(shard));
  file->write(std::as_bytes(std::span(&length, 1)));
  file->write(text);
  return file;
}

void Shards::finish() const {
  std::set<Path> written;
  for (size_t shard = 0; shard < size(); ++shard) written.insert(path_of(shard));
  if (size() > 1) {
    nlohmann::json weight_map;
    for (size_t shard = 0; shard < size(); ++shard) {
      for (size_t i = first(shard); i < first(shard + 1); ++i) weight_map[tensors_[i].name] = path_of(shard).filename();
    }
    write_json(*written.insert(folder_ / (stem_ + ".safetensors.index.json")).first,
               {{"metadata", {{"total_size", total_bytes_}}}, {"weight_map", Json(weight_map)}});
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    if (is_safetensors_of(stem_, entry.path().filename()) && !written.contains(entry.path())) remove(entry.path());
  }
}

bool is_safetensors_of(const std::string& stem, const std::string& file_name) {
  static const std::regex ending(R"((-\d{5}-of-\d{5})?\.safetensors(\.index\.json)?)");
  return file_name.starts_with(stem) && std::regex_match(file_name.substr(stem.size()), ending);
}

}  // namespace burnish
