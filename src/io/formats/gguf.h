#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "io/files/files.h"

// GGUF version 3, the file of llama.cpp and Ollama: metadata, a table of tensors, and their bytes.

namespace burnish::gguf {

/// The types of tensor that Burnish writes, by their numbers in a file.
enum class Type : uint32_t { f32 = 0, f16 = 1, q4_0 = 2, q5_0 = 6, q8_0 = 8, q4_k = 12, q6_k = 14, bf16 = 30 };

/// A type stores each run of `values` numbers of a row in one block of `bytes`.
struct BlockSize {
  int64_t values = 0;
  int64_t bytes = 0;
};

BlockSize block_size(Type type);
std::string_view name_of(Type type);

using Value = std::variant<uint32_t, float, bool, std::string, std::vector<int32_t>, std::vector<float>,
                           std::vector<bool>, std::vector<std::string>>;
using Metadata = std::map<std::string, Value>;

struct TensorEntry {
  std::string name;
  /// Outermost first, as in torch. The file has the reverse order.
  std::vector<int64_t> shape;
  Type type = Type::f32;

  [[nodiscard]] int64_t bytes() const;
};

/// All that comes before the first tensor. The tensors follow in this order, each with its `padding_after`.
std::string header(const Metadata& metadata, const std::vector<TensorEntry>& tensors);
std::string padding_after(int64_t bytes);

/// Reads back a file that Burnish wrote. Throws InputError when it is cut short or has a type that is not listed here.
class Reader {
 public:
  explicit Reader(Path path);

  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] const std::map<std::string, TensorEntry>& tensors() const { return tensors_; }
  /// Fills `bytes` from byte `start` of a tensor on.
  void read(const std::string& tensor, int64_t start, std::span<std::byte> bytes) const;

 private:
  InputFile file_;
  Metadata metadata_;
  std::map<std::string, TensorEntry> tensors_;
  std::map<std::string, int64_t> offsets_;
};

}  // namespace burnish::gguf
