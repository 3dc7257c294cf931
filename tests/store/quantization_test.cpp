#include "store/quantization.h"

#include "store/tensor_io.h"
#include "support/files.h"
#include "support/tensors.h"

namespace burnish {
namespace {

PackedWeight packed(const Tensor& weight, const Quantization& quantization) {
  return quantize(
      {.shape = weight.sizes().vec()}, [&](Range range) { return range.of(weight.flatten()); }, quantization);
}

TEST(Quantization, GivesTheValuesOfBitsAndBytes) {
  const TensorFiles golden(testing::golden_path("quantization"), "values");
  const auto tensor = [&](const std::string& name) { return read_tensor(golden.tensors().at(name)); };
  const Tensor weight = tensor("weight");
  for (const char* type : {"nf4", "fp4"}) {
    const Quantized plain = packed(weight, {.four_bits = true, .four_bit_type = type}).matrix;
    // FP4 has two codes for zero, so the levels are compared and not the codes.
    const auto levels_of = [&](const Tensor& codes, const Tensor& levels) {
      return Quantized{codes, levels, at::ones_like(plain.scales), plain.block, plain.rows, plain.columns}.dense();
    };
    const std::string name = type;
    EXPECT_TRUE(levels_of(plain.codes, plain.levels)
                    .equal(levels_of(tensor(name + ".codes").to(at::kByte), tensor(name + ".levels"))))
        << type;
    EXPECT_TRUE(plain.scales.equal(tensor("scales")));
  }
  const PackedWeight nested = packed(weight, {.four_bits = true, .nested = true});
  EXPECT_TRUE(nested.nested->centred.codes.equal(tensor("nested.codes").to(at::kByte)));
  EXPECT_TRUE(testing::close(nested.view().quantized()->scales, tensor("nested.scales"), 1e-6));

  const Quantized int8 = packed(weight, {.eight_bits = true}).matrix;
  EXPECT_TRUE(int8.codes.equal(tensor("int8.codes").to(at::kChar)));
  EXPECT_TRUE(testing::close(int8.scales * 127, tensor("int8.largest"), 1e-6));
}

TEST(Quantization, KeepsNoDenseCopy) {
  const Tensor weight = at::randn({128, 256});
  const auto bits = [&](const Quantization& quantization) {
    const auto [matrix, nested, transposed] = packed(weight, quantization);
    const size_t scales =
        nested ? nested->centred.codes.nbytes() + nested->centred.scales.nbytes() : matrix.scales.nbytes();
    return 8.0 * static_cast<double>(matrix.codes.nbytes() + scales) / (128 * 256);
  };
  EXPECT_EQ(bits({.four_bits = true}), 4.5);
  EXPECT_NEAR(bits({.four_bits = true, .nested = true}), 4.127, 1e-3);
  EXPECT_EQ(bits({.eight_bits = true}), 8.125);
}

TEST(Quantization, ZerosStayZerosAndANaNIsNotHidden) {
  for (const Quantization& quantization : {Quantization{.four_bits = true}, Quantization{.eight_bits = true}}) {
    const Tensor weight = at::zeros({3, 64});
    weight[2][5] = NAN;
    const Tensor back = packed(weight, quantization).view().dense();
    EXPECT_TRUE(back[0].equal(weight[0]));
    EXPECT_TRUE(back[2][5].isnan().item<bool>());
  }
}

}  // namespace
}  // namespace burnish
