// The CPU's products in bf16, on each instruction set. With factors that are rounded already, they are exact but for
// the order of their sums.

#include <ATen/Parallel.h>
#include <hwy/targets.h>
#include <sys/auxv.h>

#include "ops/kernels/cpu/matmul.h"
#include "support/tensors.h"

namespace burnish {
namespace {

int64_t supported_sets() {
#ifdef __aarch64__
  // A Highway that was built against an old C library does not look for this bit, HWCAP2_BF16.
  if ((getauxval(AT_HWCAP2) & (1U << 14U)) != 0) return hwy::SupportedTargets() | HWY_NEON_BF16;
#endif
  return hwy::SupportedTargets();
}

/// 0 stands for oneDNN's tile.
std::vector<int64_t> bf16_ways() {
  std::vector<int64_t> sets;
  for (const int64_t set :
       {HWY_AVX3_SPR, HWY_AVX3_ZEN4, HWY_AVX3, HWY_AVX2, HWY_NEON_BF16, HWY_NEON, HWY_STATIC_TARGET}) {
    if ((supported_sets() & set) != 0 && std::ranges::count(sets, set) == 0) sets.push_back(set);
  }
  if ((hwy::SupportedTargets() & (HWY_AVX3_SPR | HWY_AVX3_ZEN4)) != 0) sets.push_back(0);
  return sets;
}

class InBf16 : public ::testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    at::manual_seed(0);
    at::set_num_threads(3);
    // Kernels that have no form for that set take the next best.
    hwy::SetSupportedTargetsForTest(GetParam() == 0 ? 0 : supported_sets() & -GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static int64_t any_of(std::initializer_list<int64_t> values) {
    return values.begin()[at::randint(std::ssize(values), {}).item<int64_t>()];
  }

  static Tensor any_factor(int64_t rows, int64_t columns) {
    const auto dtype = std::array{at::kFloat, at::kBFloat16, at::kBFloat16, at::kHalf}[any_of({0, 1, 2, 3})];
    const int64_t margin = any_of({0, 3});
    if (any_of({0, 1}) == 0) return at::randn({rows, columns + margin}).to(dtype).narrow(1, 0, columns);
    return at::randn({columns, rows + margin}).to(dtype).narrow(1, 0, rows).t();
  }

  static Tensor rounded(const Tensor& x) { return x.to(at::kBFloat16).to(at::kFloat); }

  void multiply(const Multiplication& one) const { cpu::multiply({&one, 1}, multiplier); }

  [[nodiscard]] ::testing::AssertionResult is_right(const std::vector<Product>& products, Into into) const {
    // The margin shows any write outside the result.
    const int64_t columns = products[0].b.size(1);
    const Tensor expected = at::randn({products[0].a.size(0), columns + 2});
    const Tensor actual = expected.clone();
    std::vector<Product> exact;
    exact.reserve(products.size());
    for (const auto& [a, b] : products) exact.push_back({rounded(a), rounded(b.dense())});
    plain_kernels().multiply(expected.narrow(1, 1, columns), exact, into);
    multiply({actual.narrow(1, 1, columns), products, into});
    return testing::close(actual, expected);
  }

  cpu::Multiplier multiplier = GetParam() == 0 ? cpu::Multiplier::bf16_library : cpu::Multiplier::bf16;
};

INSTANTIATE_TEST_SUITE_P(Kernels, InBf16, ::testing::ValuesIn(bf16_ways()), [](const auto& set) {
  return std::string(set.param == 0 ? "oneDNN" : hwy::TargetName(set.param));
});

TEST_P(InBf16, SumsOfProductsInAnyShapeTypeAndOrientation) {
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t rows = any_of({1, 2, 4, 5, 7, 16, 21, 32, 53, 131});
    const int64_t columns = any_of({1, 3, 16, 17, 47, 65, 208, 211, 449});
    std::vector<Product> products;
    for (int64_t left = any_of({1, 2, 3}); left > 0; --left) {
      const int64_t depth = any_of({0, 1, 3, 16, 61, 67, 96, 521, 576, 811});
      products.push_back({any_factor(rows, depth), any_factor(depth, columns)});
    }
    ASSERT_TRUE(is_right(products, trial % 2 == 0 ? Into::overwrite : Into::add)) << "trial " << trial;
  }
}

TEST_P(InBf16, ProductsWithAQuantisedMatrix) {
  for (int trial = 0; trial < 150; ++trial) {
    Quantized weight{.rows = any_of({1, 7, 64, 211}), .columns = any_of({1, 5, 48, 67, 96, 576})};
    const int64_t count = weight.rows * weight.columns;
    const bool four_bits = trial % 3 != 0;
    weight.codes =
        four_bits ? at::randint(256, {(count + 1) / 2}, at::kByte) : at::randint(-127, 128, {count}, at::kChar);
    weight.levels = four_bits ? at::randn({16}) : Tensor();
    weight.block = four_bits ? any_of({16, 32, 64, 4096}) : weight.columns;
    weight.has_zeros = four_bits && trial % 5 == 0;
    weight.scales = at::rand({(count + weight.block - 1) / weight.block * (weight.has_zeros ? 2 : 1)});
    const Matrix b(weight, trial % 2 == 0);
    ASSERT_TRUE(is_right({{at::randn({any_of({1, 3, 13, 100}), b.size(0)}), b}}, Into::overwrite)) << "trial " << trial;
  }
}

TEST_P(InBf16, AProductHasTheSameBitsOnAnyThreads) {
  const Tensor weight = at::randn({449, 811}).to(at::kBFloat16);
  for (const int64_t rows : {1, 13, 101}) {
    const Tensor x = at::randn({rows, 811});
    const auto product = [&](int threads) {
      at::set_num_threads(threads);
      Tensor out = at::empty({rows, 449});
      multiply({out, {{x, weight.t()}}});
      return out;
    };
    for (const int threads : {2, 7, 33}) EXPECT_TRUE(product(threads).equal(product(1))) << rows << " " << threads;
  }
}

TEST_P(InBf16, OutsideASamplerARowHasTheSameBitsAmongAnyOthers) {
  const Tensor weight = at::randn({449, 811}).to(at::kBFloat16);
  const Tensor x = at::randn({101, 811});
  const auto product = [&](int64_t rows) {
    Tensor out = at::empty({rows, 449});
    cpu_bf16_kernels().multiply(out, {{x.narrow(0, 0, rows), weight.t()}}, Into::overwrite);
    return out;
  };
  for (const int64_t rows : {1, 13, 32}) EXPECT_TRUE(product(rows).equal(product(101).narrow(0, 0, rows))) << rows;
}

TEST_P(InBf16, FactorsAreTheExactResultsRounded) {
  const Kernels& exact = cpu_kernels();
  const Kernels& fast = cpu_bf16_kernels();
  const auto is_rounded = [](const Tensor& factor, const Tensor& x) {
    return factor.dtype() == at::kBFloat16 && factor.equal(x.to(at::kBFloat16));
  };
  const Tensor gate = at::randn({97, 211});
  const Tensor up = at::randn_like(gate);
  const Tensor grad = at::randn_like(gate);
  EXPECT_TRUE(exact.as_factor(gate).is_same(gate));
  EXPECT_TRUE(is_rounded(fast.as_factor(gate), gate));

  const Gated gated = fast.glu_as_factors(gate, up, Activation::silu, true);
  EXPECT_TRUE(is_rounded(gated.hidden, exact.glu(gate, up, Activation::silu)));
  EXPECT_FALSE(fast.glu_as_factors(gate, up, Activation::silu, false).gate.defined());
  const auto found = fast.glu_backward(grad, gated.gate, gated.up, Activation::silu);
  const auto wanted = exact.glu_backward(grad, rounded(gate), rounded(up), Activation::silu);
  EXPECT_TRUE(is_rounded(found.first, wanted.first));
  EXPECT_TRUE(is_rounded(found.second, wanted.second));

  const Tensor keys = at::arange(97, at::kLong);
  EXPECT_TRUE(is_rounded(fast.drop(gated.up, keys, {.rate = 0.3}), exact.drop(rounded(up), keys, {.rate = 0.3})));
}

TEST_P(InBf16, AttentionIsWithinRoundingOfTheFormula) {
  const burnish::Run prefix{0, 71, 0};
  const std::vector<AttentionSpan> spans = {
      {prefix, {prefix}}, {{71, 1, 71}, {prefix, {71, 1, 71}}}, {{72, 130, 71}, {prefix, {72, 130, 71}}}};
  for (const int64_t width : {7, 64, 150}) {
    const auto heads = [&](int64_t count) { return rounded(at::randn({202, count, width})); };
    AttentionInputs inputs{heads(6), heads(2), heads(2), spans, {1 / std::sqrt(width), {.window = 100}}};
    const Tensor grad_THK = heads(6);
    const Attended expected = plain_kernels().attend(inputs);
    const Attended actual = cpu_bf16_kernels().attend(inputs);
    EXPECT_TRUE(testing::close(actual.out_THK, expected.out_THK, 0x1p-8)) << width;
    const AttentionGradients wanted = plain_kernels().attend_backward(grad_THK, inputs, expected);
    const AttentionGradients found = cpu_bf16_kernels().attend_backward(grad_THK, inputs, actual);
    for (const auto part : {&AttentionGradients::q_THK, &AttentionGradients::k_LGK, &AttentionGradients::v_LGK})
      EXPECT_TRUE(testing::close(found.*part, wanted.*part, 0x1p-7)) << width;

    // As a sampler's cache has them.
    inputs.k_LGK = inputs.k_LGK.to(at::kBFloat16);
    inputs.v_LGK = inputs.v_LGK.to(at::kBFloat16);
    EXPECT_TRUE(testing::close(cpu_bf16_kernels().attend(inputs).out_THK, expected.out_THK, 0x1p-8)) << width;
  }
}

}  // namespace
}  // namespace burnish
