#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/safetensors.h"
#include "store/sharded.h"

namespace burnish {

/// The floating-point type of a stored tensor. Throws InputError for any other.
DType dtype_of(const StoredTensor& stored);

/// A host tensor of the stored type.
Tensor read_tensor(const StoredTensor& stored);

/// Some of its elements, flat. Throws InputError unless they are of that type.
Tensor read_run(const StoredTensor& stored, Range range, DType dtype);

/// A tensor that is made only when its turn comes to be written.
struct TensorToSave {
  std::string name;
  std::vector<int64_t> shape;
  DType dtype;
  std::function<Tensor()> make;
};

/// Writes them one by one. Throws Error, and leaves earlier files as they were, when a value is not finite.
void save_tensors(const Path& folder, const std::string& stem, const std::vector<TensorToSave>& tensors,
                  int64_t shard_bytes = default_shard_bytes);

/// "float32", "bfloat16" or "float16", as configs spell it.
std::string dtype_name(DType dtype);

}  // namespace burnish
