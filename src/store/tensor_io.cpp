#include "store/tensor_io.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include "comm/group.h"
#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

struct Spelling {
  DType dtype;
  std::string_view in_file;
  std::string_view in_config;
};

constexpr std::array spellings = {Spelling{at::kFloat, "F32", "float32"}, Spelling{at::kBFloat16, "BF16", "bfloat16"},
                                  Spelling{at::kHalf, "F16", "float16"}, Spelling{at::kDouble, "F64", "float64"},
                                  Spelling{at::kByte, "U8", "uint8"}};

const Spelling& spelling_of(DType dtype) {
  const auto* found = std::ranges::find(spellings, dtype, &Spelling::dtype);
  require(found != spellings.end(), "tensors in files are floats or bytes");
  return *found;
}

std::span<std::byte> bytes_of(const Tensor& x) { return {static_cast<std::byte*>(x.data_ptr()), x.nbytes()}; }

/// A finite sum settles it in one quick pass; only a sum that is not needs the slow look.
bool all_finite(const Tensor& x) {
  return !x.is_floating_point() || std::isfinite(x.sum().item<double>()) || x.isfinite().all().item<bool>();
}

/// On all cores, since copying into memory that was never touched is slower than a fast disk.
void read_into(const Tensor& x, const StoredTensor& stored, int64_t offset) {
  const std::span<std::byte> bytes = bytes_of(x);
  at::parallel_for(0, std::ssize(bytes), 1 << 20,
                   [&](int64_t begin, int64_t end) { stored.read(offset + begin, bytes.subspan(begin, end - begin)); });
}

void write_tensor(const Tensor& values, const TensorToSave& tensor, AtomicFile& file) {
  const Tensor x = values.to(at::kCPU, tensor.dtype).contiguous();
  require(x.sizes() == tensor.shape, "a tensor has the shape that it was announced with");
  if (!all_finite(x)) {
    throw Error(fmt::format("{} has values that are not finite in {}, so it was not saved.", tensor.name,
                            dtype_name(tensor.dtype)),
                "Lower --learning_rate, or use a wider --dtype.");
  }
  file.write(bytes_of(x));
}

}  // namespace

DType dtype_of(const StoredTensor& stored) {
  const auto* found = std::ranges::find(spellings, stored.info.dtype, &Spelling::in_file);
  if (found != spellings.end() && at::isFloatingType(found->dtype)) return found->dtype;
  throw InputError(fmt::format("{}: the tensor {} has type {}, but must be F32, BF16 or F16.",
                               stored.file->path().string(), in_quotes(stored.info.name), stored.info.dtype),
                   "Use a dense checkpoint, or one whose \"quantization_config\" covers this tensor.");
}

Tensor read_tensor(const StoredTensor& stored) {
  Tensor x = at::empty(stored.info.shape, dtype_of(stored));
  read_into(x, stored, 0);
  return x;
}

Tensor read_run(const StoredTensor& stored, Range range, DType dtype) {
  if (stored.info.dtype != spelling_of(dtype).in_file) {
    throw InputError(fmt::format("{}: the tensor {} has type {}, but must be {}.", stored.file->path().string(),
                                 in_quotes(stored.info.name), stored.info.dtype, spelling_of(dtype).in_file),
                     "Use the file as it was saved.");
  }
  Tensor x = at::empty({range.size()}, dtype);
  read_into(x, stored, range.begin * x.element_size());
  return x;
}

void save_tensors(const Path& folder, const std::string& stem, const std::vector<TensorToSave>& tensors,
                  const Writers& writers) {
  const Group& ranks = writers.ranks;
  std::vector<TensorInfo> infos;
  infos.reserve(tensors.size());
  for (const TensorToSave& tensor : tensors) {
    infos.push_back({tensor.name, std::string(spelling_of(tensor.dtype).in_file), tensor.shape});
  }
  const int count = is_shared(folder, ranks) ? ranks.size() : 1;
  const Shards shards(folder, stem, std::move(infos), writers.shard_bytes, writers.one_each ? count : 1);

  std::vector<std::unique_ptr<AtomicFile>> files;
  for (size_t first = 0; first < shards.size(); first += count) {
    const int busy = static_cast<int>(std::min<size_t>(count, shards.size() - first));
    if (ranks.rank() < busy) files.push_back(shards.start(first + ranks.rank()));
    // In each round, every writer gets the next tensor of its shard.
    for (size_t round = 0, made = 1; std::exchange(made, 0) > 0; ++round) {
      Tensor mine;
      for (int writer = 0; writer < busy; ++writer) {
        const size_t index = shards.first(first + writer) + round;
        if (index >= shards.first(first + writer + 1)) continue;
        ++made;
        if (Tensor x = tensors[index].make(writer); writer == ranks.rank()) mine = std::move(x);
      }
      if (mine.defined()) write_tensor(mine, tensors[shards.first(first + ranks.rank()) + round], *files.back());
    }
  }
  ranks.barrier();
  for (const std::unique_ptr<AtomicFile>& file : files) file->commit();
  ranks.barrier();
  if (ranks.rank() == 0) shards.finish();
}

std::string dtype_name(DType dtype) { return std::string(spelling_of(dtype).in_config); }

}  // namespace burnish
