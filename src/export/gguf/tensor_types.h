#pragma once

#include <string>
#include <vector>

#include "export/gguf/tensor_map.h"
#include "io/formats/gguf.h"

namespace burnish::gguf {

/// What users call a file's quantisation: one type for most matrices, and more bits for those that need them.
struct FileType {
  std::string_view name;
  /// Its number in "general.file_type".
  uint32_t number = 0;
  Type usual = Type::f32;
};

/// bf16, f16, q8_0, q4_0 and q4_k_m.
const std::vector<FileType>& file_types();

/// The type of each tensor. They are those that `llama-quantize` picks, so that a name means the same in both tools.
std::vector<TensorEntry> choose_types(const std::vector<MappedTensor>& tensors, const DecoderConfig& config,
                                      const FileType& file_type);

}  // namespace burnish::gguf
