// Experts that run as one stack, against the same experts one at a time.

#include "ops/stacked_experts.h"

#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/gpu/device.h"
#include "ops/kernels/gpu/kernels.h"
#include "ops/kernels/sim/device.h"
#include "support/devices.h"
#include "support/tensors.h"

namespace burnish {
namespace {

constexpr int64_t routed_tokens = 300;
constexpr int64_t outer_width = 72;
constexpr int64_t inner_width = 40;
/// More than one launch copies.
constexpr int64_t stack_size = 67;

struct Adapters {
  const char* name;
  int64_t rank;
  double dropout;
};

class StackedExperts : public ::testing::TestWithParam<std::tuple<std::string, Adapters>> {
 protected:
  [[nodiscard]] Tensor random(at::IntArrayRef shape) const { return (at::randn(shape) / 4).to(device, dtype); }

  [[nodiscard]] Weight weight(at::IntArrayRef shape, bool trained) const {
    Weight result({.name = "weight", .shape = shape.vec(), .trained = trained});
    result.bind(random(shape), trained ? at::zeros(shape).to(device) : Tensor());
    return result;
  }

  [[nodiscard]] std::optional<Adapter> fused_adapter(int64_t inputs, int64_t outputs) const {
    const auto& [name, rank, dropout] = std::get<1>(GetParam());
    if (rank == 0) return std::nullopt;
    return Adapter{weight({stack_size * rank, inputs}, true), weight({outputs, rank * stack_size}, true), 0.7,
                   Dropout::at(std::to_string(inputs), dropout)};
  }

  /// The output, and then all gradients. Nobody chooses the first expert or the last.
  [[nodiscard]] std::vector<Tensor> results_of(const Kernels& kernels) const {
    at::manual_seed(0);
    const std::array adapters = {fused_adapter(outer_width, 2 * inner_width), fused_adapter(inner_width, outer_width)};
    std::vector<Expert> experts;
    for (int64_t i = 0; i < stack_size; ++i) {
      const auto linear = [&](std::optional<Adapter> adapter, int64_t inputs, int64_t first, int64_t outputs) {
        if (adapter) adapter->slice = {i, stack_size, first, outputs};
        return Linear{.weight = weight({outputs, inputs}, false), .adapter = adapter};
      };
      experts.push_back({linear(adapters[0], outer_width, 0, inner_width),
                         linear(adapters[0], outer_width, inner_width, inner_width),
                         linear(adapters[1], inner_width, 0, outer_width)});
    }
    EXPECT_TRUE(can_stack(experts));

    LayoutBuilder builder;
    builder.add({.tokens = std::vector<TokenId>(routed_tokens, 1), .dropout_key = RandomKey(1)});
    const Pass pass{.kernels = kernels, .layout = builder.build(device), .dtype = dtype};
    const Tensor x_TD = random({routed_tokens, outer_width}).requires_grad_();
    const Tensor shares_TC = random({routed_tokens, 3}).requires_grad_();
    const Tensor chosen_TC = std::get<1>(at::rand({routed_tokens, stack_size - 2}).topk(3)).add(1).to(device);
    std::vector<Tensor> results = {mix_experts(pass, experts, x_TD, chosen_TC, shares_TC)};
    results[0].backward(random({routed_tokens, outer_width}));
    results.insert(results.end(), {x_TD.grad(), shares_TC.grad()});
    for (const std::optional<Adapter>& adapter : adapters) {
      if (adapter) results.insert(results.end(), {adapter->down.gradient(), adapter->up.gradient()});
    }
    return results;
  }

  at::Device device = std::get<0>(GetParam()) == "sim" ? sim::device() : at::Device(at::kCUDA, 0);
  DType dtype = device.is_cuda() ? at::kBFloat16 : at::kFloat;
};

INSTANTIATE_TEST_SUITE_P(Experts, StackedExperts,
                         ::testing::Combine(::testing::ValuesIn(testing::accelerators()),
                                            ::testing::Values(Adapters{"frozen", 0, 0}, Adapters{"rank_16", 16, 0},
                                                              Adapters{"rank_3", 3, 0}, Adapters{"dropout", 4, 0.3})),
                         [](const auto& test) { return std::get<0>(test.param) + "_" + std::get<1>(test.param).name; });

TEST_P(StackedExperts, HaveTheValuesAndGradientsOfExpertsOneAtATime) {
  const auto fast = gpu::kernels_for(device.is_cuda() ? gpu::cuda_backend() : gpu::host_backend());
  if (fast->for_groups(dtype) == nullptr) GTEST_SKIP() << "this GPU has no grouped product";
  const std::vector<Tensor> expected = results_of(plain_kernels());
  const std::vector<Tensor> actual = results_of(*fast);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(testing::close(actual[i].cpu(), expected[i].cpu(), dtype == at::kFloat ? 1e-5 : 0x1p-5)) << i;
}

}  // namespace
}  // namespace burnish
