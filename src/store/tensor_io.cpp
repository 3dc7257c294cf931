#include "store/tensor_io.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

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

}  // namespace

DType dtype_of(const StoredTensor& stored) {
  const auto* found = std::ranges::find(spellings, stored.info.dtype, &Spelling::in_file);
  if (found != spellings.end() && at::isFloatingType(found->dtype)) return found->dtype;
  throw InputError(fmt::format("{}: the tensor {} has type {}, but must be F32, BF16 or F16.",
                               stored.file->path().string(), in_quotes(stored.info.name), stored.info.dtype),
                   "Use a checkpoint that is dense, or that bitsandbytes saved in 4 bits.");
}

Tensor read_tensor(const StoredTensor& stored) {
  Tensor x = at::empty(stored.info.shape, dtype_of(stored));
  stored.read(0, bytes_of(x));
  return x;
}

Tensor read_run(const StoredTensor& stored, Range range, DType dtype) {
  if (stored.info.dtype != spelling_of(dtype).in_file) {
    throw InputError(fmt::format("{}: the tensor {} has type {}, but must be {}.", stored.file->path().string(),
                                 in_quotes(stored.info.name), stored.info.dtype, spelling_of(dtype).in_file),
                     "Use the file as it was saved.");
  }
  Tensor x = at::empty({range.size()}, dtype);
  stored.read(range.begin * x.element_size(), bytes_of(x));
  return x;
}

void save_tensors(const Path& folder, const std::string& stem, const std::vector<TensorToSave>& tensors,
                  int64_t shard_bytes) {
  std::vector<TensorInfo> infos;
  infos.reserve(tensors.size());
  for (const TensorToSave& tensor : tensors) {
    infos.push_back({tensor.name, std::string(spelling_of(tensor.dtype).in_file), tensor.shape});
  }
  const auto write = [&](size_t i, AtomicFile& file) {
    const Tensor x = tensors[i].make().to(at::kCPU, tensors[i].dtype).contiguous();
    require(x.sizes() == tensors[i].shape, "a tensor has the shape that it was announced with");
    if (!all_finite(x)) {
      throw Error(fmt::format("{} has values that are not finite in {}, so it was not saved.", tensors[i].name,
                              dtype_name(tensors[i].dtype)),
                  "Lower --learning_rate, or use a wider --dtype.");
    }
    file.write(bytes_of(x));
  };
  write_safetensors(folder, stem, infos, write, shard_bytes);
}

std::string dtype_name(DType dtype) { return std::string(spelling_of(dtype).in_config); }

}  // namespace burnish
