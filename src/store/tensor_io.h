#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/formats/safetensors.h"
#include "io/formats/tensor_files.h"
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
  /// Called on every rank, and gives the tensor on the one that writes it.
  std::function<Tensor(int writer)> make;
};

/// Who writes a set of tensors.
struct Writers {
  Group ranks;
  /// Whether there is a shard for each rank, even of tensors that one file could hold.
  bool one_each = false;
  int64_t shard_bytes = default_shard_bytes;
};

/// Writes them one by one. Ranks that share the folder write their shards at the same time, and otherwise the first
/// writes all. Throws Error, and leaves earlier files as they were, when a value is not finite.
void save_tensors(const Path& folder, const std::string& stem, const std::vector<TensorToSave>& tensors,
                  const Writers& writers = {});

/// "float32", "bfloat16" or "float16", as configs spell it.
std::string dtype_name(DType dtype);

}  // namespace burnish
