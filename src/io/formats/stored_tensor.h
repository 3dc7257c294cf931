#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/files/files.h"

namespace burnish {

struct TensorInfo {
  std::string name;
  /// As safetensors spells it: "F32", "BF16", "I64".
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
  /// In elements. Empty unless it is a vector or a matrix that does not lie row by row, as in some pickles.
  std::vector<int64_t> strides;

  /// Fills `bytes` from byte `start` of the tensor on, row by row.
  void read(int64_t start, std::span<std::byte> bytes) const;
};

}  // namespace burnish
