#include "export/gguf/model_file.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "export/gguf/blocks.h"

namespace burnish::gguf {
namespace {

std::span<std::byte> bytes_of(const Tensor& bytes) {
  return {static_cast<std::byte*>(bytes.data_ptr()), static_cast<size_t>(bytes.numel())};
}

int64_t elements_of(const Part& part, const MergedWeights& weights) {
  // A view of one repeated element costs no memory.
  return part.view(at::empty({}, at::kFloat).expand(weights.tensor(part.source).weight.spec().shape)).numel();
}

}  // namespace

void write_tensor(AtomicFile& file, const TensorEntry& entry, const std::function<Tensor()>& next) {
  // A multiple of every block, which bounds the copies that are made of a large table.
  constexpr int64_t piece = 1 << 22;
  int64_t written = 0;
  for (Tensor values = next(); values.defined(); values = next()) {
    for (const Tensor& run : values.contiguous().flatten().split(piece)) {
      const Tensor bytes = encode(run, entry.type);
      if (!run.isfinite().all().item<bool>() || !decode(bytes, entry.type).isfinite().all().item<bool>()) {
        throw InputError(
            fmt::format("the tensor {} has values that {} cannot hold.", in_quotes(entry.name), name_of(entry.type)),
            "If they are only large, pass --quantization bf16. Otherwise the weights are damaged.");
      }
      file.write(bytes_of(bytes));
      written += bytes.numel();
    }
  }
  require(written == entry.bytes(), "a tensor's parts fill it");
  file.write(padding_after(written));
}

Tensor read_values(const Reader& file, const std::string& name, int64_t start, int64_t count) {
  const Type type = file.tensors().at(name).type;
  const BlockSize block = block_size(type);
  const Tensor bytes = at::empty({count / block.values * block.bytes}, at::kByte);
  file.read(name, start / block.values * block.bytes, bytes_of(bytes));
  return decode(bytes, type);
}

std::vector<TensorEntry> write_model(AtomicFile& file, Metadata metadata, const Hyperparameters& hyperparameters,
                                     const std::vector<MappedTensor>& tensors, MergedWeights& weights,
                                     const FileType& file_type, const std::function<void()>& before_each) {
  metadata.insert(hyperparameters.metadata.begin(), hyperparameters.metadata.end());
  metadata["general.type"] = std::string("model");
  metadata["general.file_type"] = file_type.number;
  metadata["general.quantization_version"] = uint32_t{2};
  std::vector<TensorEntry> entries = choose_types(tensors, weights.config(), file_type);
  for (const auto& [name, factors] : hyperparameters.rope_factors) entries.push_back({name, factors.sizes().vec()});
  file.write(header(metadata, entries));

  auto entry = entries.begin();
  for (const MappedTensor& tensor : tensors) {
    auto part = tensor.parts.begin();
    write_tensor(file, *entry++, [&] {
      if (part == tensor.parts.end()) return Tensor();
      before_each();
      const Part& own = *part++;
      return tensor.to_file(own.view(weights.merged(weights.tensor(own.source))));
    });
  }
  for (const auto& named : hyperparameters.rope_factors) {
    Tensor factors = named.second;
    write_tensor(file, *entry++, [&] { return std::exchange(factors, {}); });
  }
  return entries;
}

Tensor read_model_tensor(const Reader& file, const std::vector<MappedTensor>& tensors, const MergedWeights& weights,
                         const std::string& name) {
  // An element that the file lacks then shows.
  Tensor value = at::full(weights.tensor(name).weight.spec().shape, std::nan(""), at::kFloat);
  for (const MappedTensor& tensor : tensors) {
    for (auto part = tensor.parts.begin(); part != tensor.parts.end(); ++part) {
      if (part->source != name) continue;
      int64_t start = 0;
      for (auto earlier = tensor.parts.begin(); earlier != part; ++earlier) start += elements_of(*earlier, weights);
      const Tensor place = part->view(value);
      place.copy_(tensor.from_file(read_values(file, tensor.name, start, place.numel())).view(place.sizes()));
    }
  }
  return value;
}

}  // namespace burnish::gguf
