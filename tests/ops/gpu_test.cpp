// The GPU's kernels against their plain twins: on the simulated device, and on a GPU if there is one.

#include <gmock/gmock.h>

#include "ops/faulty_backend.h"
#include "ops/kernels/gpu/kernels.h"
#include "ops/kernels/self_check.h"
#include "ops/kernels/sim/device.h"
#include "support/devices.h"
#include "support/tensors.h"

namespace burnish {
namespace {

using ::testing::HasSubstr;

class GpuKernels : public ::testing::TestWithParam<std::tuple<std::string, DType>> {
 protected:
  void SetUp() override { at::manual_seed(0); }

  [[nodiscard]] Tensor random(at::IntArrayRef shape) const { return at::randn(shape).to(device, dtype); }

  [[nodiscard]] ::testing::AssertionResult close(const Tensor& actual, const Tensor& expected) const {
    return testing::close(actual.cpu(), expected.cpu(),
                          dtype == at::kFloat  ? 2e-5
                          : dtype == at::kHalf ? 0x1p-8
                                               : 0x1p-5);
  }

  at::Device device = std::get<0>(GetParam()) == "sim" ? sim::device() : at::Device(at::kCUDA, 0);
  DType dtype = std::get<1>(GetParam());
  std::shared_ptr<const Kernels> fast = gpu::kernels_for(device.is_cuda() ? gpu::cuda_backend() : gpu::host_backend());
  const Kernels& plain = plain_kernels();
};

INSTANTIATE_TEST_SUITE_P(Kernels, GpuKernels,
                         ::testing::Combine(::testing::ValuesIn(testing::accelerators()),
                                            ::testing::Values(at::kFloat, at::kBFloat16, at::kHalf)),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" + c10::toString(std::get<1>(test.param));
                         });

TEST_P(GpuKernels, PassTheirSelfCheck) {
  for (const KernelCheck& check : check_kernels(*fast, device, dtype)) EXPECT_EQ(check.fault, "") << check.name;
}

TEST_P(GpuKernels, MultiplyInAnyShapeAndOrientation) {
  const auto pick = [](std::initializer_list<int64_t> values) {
    return values.begin()[at::randint(std::ssize(values), {}).item<int64_t>()];
  };
  const auto matrix = [&](int64_t rows, int64_t columns) {
    const int64_t margin = pick({0, 3});
    return pick({0, 1}) == 0 ? random({rows, columns + margin}).narrow(1, 0, columns)
                             : random({columns, rows + margin}).narrow(1, 0, rows).t();
  };
  for (int trial = 0; trial < 100; ++trial) {
    const int64_t rows = pick({1, 2, 16, 53});
    const int64_t columns = pick({1, 3, 16, 65});
    std::vector<Product> products;
    for (int64_t left = pick({1, 2}); left > 0; --left) {
      const int64_t depth = pick({0, 1, 16, 67});
      products.push_back({matrix(rows, depth), matrix(depth, columns)});
    }
    const Into into = trial % 2 == 0 ? Into::overwrite : Into::add;
    // The margin shows any write outside the result.
    const Tensor expected = random({rows, columns + 2}).to(trial % 3 == 0 ? at::kFloat : dtype);
    const Tensor actual = expected.clone();
    plain.multiply(expected.narrow(1, 1, columns), products, into);
    fast->multiply(actual.narrow(1, 1, columns), products, into);
    ASSERT_TRUE(close(actual, expected)) << "trial " << trial;
  }
}

TEST_P(GpuKernels, ReachEveryRowOfMoreThanAGridHas) {
  const Tensor x = random({70'001, 3});
  const Tensor gain = random({3});
  EXPECT_TRUE(close(fast->normalize(x, gain, {}, {1e-2}), plain.normalize(x, gain, {}, {1e-2})));
}

TEST_P(GpuKernels, HideNoNaNAmongTheLogits) {
  const Tensor logits = at::randn({1, 101});
  logits[0][50] = NAN;
  EXPECT_TRUE(
      fast->score(logits.to(device, dtype), at::zeros({1}, at::kLong).to(device), {}).log_probs_N.isnan().item<bool>());
}

TEST(SelfCheck, FindsEachWrongKernelAndItsTwinTakesOver) {
  const testing::FaultyBackend backend;
  const std::shared_ptr<const Kernels> faulty = gpu::kernels_for(backend);
  std::map<std::string, std::string> faults;
  std::bitset<kernel_parts> trusted;
  for (size_t i = 0; const KernelCheck& check : check_kernels(*faulty, sim::device(), at::kBFloat16)) {
    trusted[i++] = check.fault.empty();
    if (!check.fault.empty()) faults[check.name] = check.fault;
  }
  using ::testing::Pair;
  EXPECT_THAT(faults, ::testing::UnorderedElementsAre(Pair("RoPE", "fails: no kernel image is available"),
                                                      Pair("AdamW", HasSubstr("differs from its plain twin")),
                                                      Pair("attention", HasSubstr("differs from its plain twin"))));
  for (const KernelCheck& check : check_kernels(*with_twins(faulty, trusted), sim::device(), at::kBFloat16))
    EXPECT_EQ(check.fault, "") << check.name;
}

}  // namespace
}  // namespace burnish
