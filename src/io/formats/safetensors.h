#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "io/formats/stored_tensor.h"

namespace burnish {

/// Reads and checks the header. Throws InputError, which names the tensor but not the file.
std::vector<StoredTensor> list_safetensors(const std::shared_ptr<const InputFile>& file);

constexpr int64_t default_shard_bytes = 5'000'000'000;

/// How tensors are divided into STEM.safetensors, or into shards with an index. Different processes may write those.
class Shards {
 public:
  /// Shards have at most `shard_bytes`, or one tensor; and about an equal share, if they are to be `least` at least.
  Shards(Path folder, std::string stem, std::vector<TensorInfo> tensors, int64_t shard_bytes, int least = 1);

  [[nodiscard]] size_t size() const { return cuts_.size() - 1; }
  /// The index of a shard's first tensor, which is also the end of the shard before.
  [[nodiscard]] size_t first(size_t shard) const { return cuts_[shard]; }

  /// A shard with its header written. The bytes of its tensors must follow in order.
  [[nodiscard]] std::unique_ptr<AtomicFile> start(size_t shard) const;
  /// Once all are committed: writes the index, and removes any earlier files of this stem.
  void finish() const;

 private:
  [[nodiscard]] Path path_of(size_t shard) const;

  Path folder_;
  std::string stem_;
  std::vector<TensorInfo> tensors_;
  int64_t total_bytes_ = 0;
  std::vector<size_t> cuts_ = {0};
};

/// Whether a file's name is one that `Shards` uses for this stem.
bool is_safetensors_of(const std::string& stem, const std::string& file_name);

}  // namespace burnish
