#include "export/gguf/blocks.h"

#include <gmock/gmock.h>

#include "support/files.h"

namespace burnish::gguf {
namespace {

Tensor bytes_from(const std::vector<uint8_t>& bytes) { return at::tensor(bytes); }

TEST(Blocks, RoundingNormalValuesCostsWhatItsBitsAllow) {
  at::manual_seed(0);
  const Tensor x = at::randn({64, 512}) * 0.02;
  // A step of s leaves an error of s / sqrt(12), and a block of 32 spans about 4.7 deviations.
  for (const auto& [type, bound] :
       {std::pair{Type::q8_0, 0.006}, std::pair{Type::q6_k, 0.02}, std::pair{Type::q5_0, 0.046},
        std::pair{Type::q4_k, 0.076}, std::pair{Type::q4_0, 0.092}}) {
    const Tensor bytes = encode(x, type);
    EXPECT_EQ(bytes.numel(), (TensorEntry{"", x.sizes().vec(), type}.bytes()));
    EXPECT_LT(((decode(bytes, type) - x.flatten()).norm() / x.norm()).item<double>(), bound) << name_of(type);
  }
}

TEST(Blocks, ZerosAndConstantsSurvive) {
  for (const Type type : {Type::q8_0, Type::q6_k, Type::q5_0, Type::q4_k, Type::q4_0}) {
    for (const double value : {0.0, 0.5, -0.5, 1e-40}) {
      const Tensor x = at::full({256}, value, at::kFloat);
      EXPECT_TRUE(decode(encode(x, type), type).allclose(x, 2e-3, 1e-30)) << name_of(type) << " " << value;
    }
  }
}

TEST(Blocks, FourBitsHoldABlocksHalvesInTheHalvesOfItsBytes) {
  // The scale is 1, and the codes are the values plus 8.
  const Tensor x = at::cat({at::arange(-8, 8, at::kFloat), at::full({16}, 2.0)});
  std::vector<uint8_t> expected = {0x00, 0x3c};
  for (int code = 0; code < 16; ++code) expected.push_back(0xa0 + code);
  EXPECT_TRUE(encode(x, Type::q4_0).equal(bytes_from(expected)));
}

TEST(GgufFile, IsReadAsItWasWrittenAndRefusedWhenCutShort) {
  const testing::TempFolder folder;
  const Metadata metadata = {{"count", uint32_t{7}},
                             {"flags", std::vector{true, false}},
                             {"name", std::string("x")},
                             {"words", std::vector<std::string>{"a", "", "ü"}}};
  const std::string start = header(metadata, {{"first", {3}}, {"second", {2, 1}, Type::f16}});
  EXPECT_THAT(start, ::testing::StartsWith(std::string("GGUF\3\0\0\0\2\0\0\0\0\0\0\0\4", 17)));
  const std::string whole = start + std::string(12, 'a') + padding_after(12) + "wxyz";
  const Reader file(folder.write("whole.gguf", whole));
  EXPECT_EQ(file.metadata(), metadata);
  EXPECT_THAT(file.tensors().at("second").shape, ::testing::ElementsAre(2, 1));
  std::string read(2, ' ');
  file.read("second", 2, std::as_writable_bytes(std::span(read)));
  EXPECT_EQ(read, "yz");
  for (const size_t size : {size_t{40}, whole.size() - 1})
    EXPECT_THAT([&] { Reader(folder.write("cut.gguf", whole.substr(0, size))); }, testing::refuses("it ends within"));
}

}  // namespace
}  // namespace burnish::gguf
