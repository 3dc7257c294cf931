// Safetensors, PyTorch's pickles in both of their forms, and the index of shards.

#include "fuzz/target.h"
#include "io/formats/tensor_files.h"

namespace burnish::testing {

void fuzz(std::string_view input) {
  const std::vector<std::string> names = tensor_file_names("model");
  const auto name = std::ranges::find(names, take_name(input));
  const TempFolder folder;
  write_quickly(folder / (name == names.end() ? names[0] : *name), input);

  const TensorFiles files(folder.path(), "model");
  for (const auto& [key, tensor] : files.tensors()) {
    std::vector<std::byte> bytes(std::min<int64_t>(tensor.info.bytes(), 4096));
    tensor.read(0, bytes);
    tensor.read(tensor.info.bytes() - std::ssize(bytes), bytes);
  }
}

}  // namespace burnish::testing
