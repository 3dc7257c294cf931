#include "core/random.h"
#include "io/formats/tensor_files.h"
#include "support/files.h"

namespace burnish {
namespace {

using testing::golden_path;
using testing::refuses;

std::vector<std::byte> bytes_of(const StoredTensor& tensor, int64_t start = 0) {
  std::vector<std::byte> bytes(std::clamp<int64_t>(tensor.info.bytes() - start, 0, 4096));
  if (!bytes.empty()) tensor.read(start, bytes);
  return bytes;
}

TEST(TorchFile, BothFormsHoldWhatTheSafetensorsDo) {
  const TensorFiles plain(golden_path("pickles/safetensors"), "model");
  for (const char* form : {"zip", "legacy"}) {
    const TensorFiles pickled(golden_path("pickles") / form, "model");
    EXPECT_EQ(pickled.tensors().size(), 9);
    for (const auto& [name, expected] : plain.tensors()) {
      const StoredTensor& tensor = pickled.at(name, expected.info.shape);
      EXPECT_EQ(tensor.info.dtype, expected.info.dtype) << form << name;
      EXPECT_EQ(bytes_of(tensor), bytes_of(expected)) << form << name;
      EXPECT_EQ(bytes_of(tensor, 8), bytes_of(expected, 8)) << form << name;
    }
  }
}

TEST(TorchFile, OneThatWouldRunCodeIsRefused) {
  EXPECT_THAT([] { TensorFiles(golden_path("pickles/trap"), "model"); }, refuses("pytorch_model.bin", "mkdir"));
  EXPECT_FALSE(std::filesystem::exists("made-by-a-pickle"));
}

TEST(TorchFile, OneThatIsCutShortIsRefusedAndAChangedOneDoesNoHarm) {
  const testing::TempFolder folder;
  const RandomKey key(0);
  for (const char* form : {"zip", "legacy"}) {
    const std::string whole = read_file(golden_path("pickles") / form / "pytorch_model.bin");
    int refused = 0;
    for (uint64_t trial = 0; trial < 200; ++trial) {
      folder.write("pytorch_model.bin", whole.substr(0, key.bits(trial) % whole.size()));
      EXPECT_THAT([&] { TensorFiles(folder.path(), "model"); }, refuses("pytorch_model.bin"));

      std::string changed = whole;
      changed[key.bits(trial) % whole.size()] = static_cast<char>(key.with(1).bits(trial));
      folder.write("pytorch_model.bin", changed);
      try {
        const TensorFiles files(folder.path(), "model");
        for (const auto& [name, tensor] : files.tensors()) bytes_of(tensor);
      } catch (const InputError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 20);
  }
}

}  // namespace
}  // namespace burnish
