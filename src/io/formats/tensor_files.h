#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "io/formats/stored_tensor.h"

namespace burnish {

/// The names that the file of these weights may have, the preferred first: STEM.safetensors, the index of its shards,
/// and the same two for pickles.
std::vector<std::string> tensor_file_names(const std::string& stem);

/// The tensors of such a file, or of the shards that it lists. Opening reads and checks only the headers.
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

/// The shards that an index lists, by the names of their tensors. Throws InputError for one outside its folder, or of
/// another format than the index's name says.
std::map<std::string, std::string> read_shard_index(const Path& index);

}  // namespace burnish
