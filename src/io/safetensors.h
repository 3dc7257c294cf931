#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/files.h"

namespace burnish {

struct TensorInfo {
  std::string name;
  /// As the format spells it: "F32", "BF16", "I64".
  std::string dtype;
  std::vector<int64_t> shape;

  /// Throws InputError for an unknown type or an impossible shape.
  [[nodiscard]] int64_t bytes() const;
};

/// A tensor in a file, not yet read.
struct StoredTensor {
  TensorInfo info;
  std::shared_ptr<const InputFile> file;
  int64_t offset = 0;

  /// Fills `bytes` from byte `start` of the tensor on.
  void read(int64_t start, std::span<std::byte> bytes) const { file->read(offset + start, bytes); }
};

/// The tensors of STEM.safetensors, or of the shards that STEM.safetensors.index.json lists. Opening reads and checks
/// only the headers.
class TensorFiles {
 public:
  TensorFiles(const Path& folder, const std::string& stem);

  static bool exist(const Path& folder, const std::string& stem);

  /// The single file, or the index.
  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  /// Null when there is none of that name.
  [[nodiscard]] const StoredTensor* find(const std::string& name) const;
  /// Throws InputError when it is missing or has another shape.
  [[nodiscard]] const StoredTensor& at(const std::string& name, const std::vector<int64_t>& shape) const;

 private:
  void add_file(const Path& path);

  Path path_;
  std::map<std::string, StoredTensor> tensors_;
};

constexpr int64_t default_shard_bytes = 5'000'000'000;

/// Writes STEM.safetensors, or shards and their index, in place of any that are there. `write(i, file)` appends the
/// bytes of tensor i, so no more than one tensor need be in memory.
void write_safetensors(const Path& folder, const std::string& stem, std::span<const TensorInfo> tensors,
                       const std::function<void(size_t index, AtomicFile& file)>& write,
                       int64_t shard_bytes = default_shard_bytes);

/// Whether a file's name is one that `write_safetensors` uses for this stem.
bool is_safetensors_of(const std::string& stem, const std::string& file_name);

}  // namespace burnish
