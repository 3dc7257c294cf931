#include "core/random.h"
#include "io/formats/tensor_files.h"
#include "support/files.h"

namespace burnish {
namespace {

using testing::refuses;

std::string file_with(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + std::string(data_bytes, 'x');
}

const std::string good_header = R"({"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}})";

TEST(Safetensors, DamageNamesTheFileAndTheTensor) {
  const testing::TempFolder folder;
  const auto opening = [&](const std::string& content) {
    folder.write("model.safetensors", content);
    return [&] { const TensorFiles files(folder.path(), "model"); };
  };
  EXPECT_THAT(opening(file_with(good_header, 23)), refuses("model.safetensors: tensor \"w\"", "ends after"));
  EXPECT_THAT(opening(file_with(R"({"w": {"dtype": "F32", "shape": [5], "data_offsets": [0, 24]}})", 24)),
              refuses("\"w\"", "offsets"));
  EXPECT_THAT(
      opening(file_with(R"({"w": {"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]}})", 0)),
      refuses("impossibly large"));
  EXPECT_THAT(opening("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"), refuses("git lfs pull"));
  EXPECT_THAT(opening(""), refuses("model.safetensors", "cut short"));
}

TEST(Safetensors, AMissingOrMisshapenTensorIsNamed) {
  const testing::TempFolder folder;
  folder.write("model.safetensors", file_with(good_header, 24));
  const TensorFiles files(folder.path(), "model");
  EXPECT_THAT([&] { std::ignore = files.at("v", {2, 3}); }, refuses("\"v\" is missing"));
  EXPECT_THAT([&] { std::ignore = files.at("w", {3, 2}); }, refuses("\"w\" has shape [2, 3], but must have [3, 2]"));
}

TEST(Safetensors, AShardCannotLieOutsideItsFolder) {
  const testing::TempFolder folder;
  folder.write("outside.safetensors", file_with(good_header, 24));
  folder.write("model/model.safetensors.index.json", R"({"weight_map": {"w": "../outside.safetensors"}})");
  EXPECT_THAT([&] { const TensorFiles files(folder / "model", "model"); }, refuses("inside the folder"));
}

TEST(Safetensors, AnyChangedByteIsReadOrRefusedCleanly) {
  const testing::TempFolder folder;
  const RandomKey key(0);
  int refused = 0;
  for (uint64_t trial = 0; trial < 1000; ++trial) {
    std::string content = file_with(good_header, 24);
    content[key.bits(2 * trial) % (8 + good_header.size())] = "09-e\"[]{},: x\xff"[key.bits(2 * trial + 1) % 14];
    folder.write("model.safetensors", content);
    try {
      const TensorFiles files(folder.path(), "model");
      for (const auto& [name, tensor] : files.tensors()) EXPECT_LE(tensor.offset + tensor.info.bytes(), content.size());
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace burnish
