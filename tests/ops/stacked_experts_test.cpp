// Experts that run as one stack, against the same experts one at a time.

#include "ops/experts/stacked_experts.h"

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
constexpr int64_t stack_size = 67;

struct StackCase {
  const char* name;
  int64_t rank = 0;
  double dropout = 0;
  bool is_packed = false;
  bool is_trained = false;
  /// With biases, and gates and ups by turns.
  bool as_gpt_oss = false;
};

class StackedExperts : public ::testing::TestWithParam<std::tuple<std::string, StackCase>> {
 protected:
  [[nodiscard]] Tensor random(at::IntArrayRef shape) const { return (at::randn(shape) / 4).to(device, dtype); }

  [[nodiscard]] Weight weight(at::IntArrayRef shape, bool trained) const {
    Weight result({.name = "weight", .shape = shape.vec(), .trained = trained});
    result.bind(random(shape), trained ? at::zeros(shape).to(device) : Tensor());
    return result;
  }

  [[nodiscard]] std::optional<Adapter> fused_adapter(int64_t inputs, int64_t outputs) const {
    const int64_t rank = form.rank;
    if (rank == 0) return std::nullopt;
    return Adapter{weight({stack_size * rank, inputs}, true), weight({outputs, rank * stack_size}, true), 0.7,
                   Dropout::at(std::to_string(inputs), form.dropout)};
  }

  [[nodiscard]] Linear stack(int64_t inputs, int64_t outputs) const {
    const bool transposed = form.as_gpt_oss;
    const Weight base({.name = "stack",
                       .shape = {stack_size, transposed ? inputs : outputs, transposed ? outputs : inputs},
                       .trained = form.is_trained,
                       .use = transposed ? WeightUse::transposed_linear : WeightUse::linear});
    const int64_t count = base.spec().size();
    const Quantized packed{.codes = at::randint(256, {count / 2}, at::kByte).to(device),
                           .levels = at::randn({16}).to(device),
                           .scales = (at::rand({count / 8}) / 4).to(device),
                           .block = 8,
                           .rows = stack_size * outputs,
                           .columns = inputs,
                           .members = transposed ? 1 : stack_size};
    base.bind(form.is_packed ? Matrix(packed, transposed) : random(base.spec().shape),
              form.is_trained ? at::zeros(base.spec().shape).to(device) : Tensor());
    return {base, transposed ? weight({stack_size, outputs}, form.is_trained) : Weight(), transposed,
            fused_adapter(inputs, outputs)};
  }

  /// The output, and then all gradients. Nobody chooses the first expert or the last.
  [[nodiscard]] std::vector<Tensor> results_of(const Kernels& kernels) const {
    at::manual_seed(0);
    const Experts experts{stack(outer_width, 2 * inner_width), stack(inner_width, outer_width)};
    EXPECT_TRUE(can_stack(experts, experts.count(), dtype));

    LayoutBuilder builder;
    builder.add({.tokens = std::vector<TokenId>(routed_tokens, 1), .dropout_key = RandomKey(1)});
    const Pass pass{.kernels = kernels, .layout = builder.build(device), .dtype = dtype};
    const Tensor x_TD = random({routed_tokens, outer_width}).requires_grad_();
    const Tensor shares_TC = random({routed_tokens, 3}).requires_grad_();
    const Tensor chosen_TC = std::get<1>(at::rand({routed_tokens, stack_size - 2}).topk(3)).add(1).to(device);
    const ExpertGating gating = form.as_gpt_oss ? ExpertGating{.limit = 0.75, .gain = 1.7} : ExpertGating();
    std::vector<Tensor> results = {mix_experts(pass, experts, x_TD, chosen_TC, shares_TC, gating)};
    results[0].backward(random({routed_tokens, outer_width}));
    results.insert(results.end(), {x_TD.grad(), shares_TC.grad()});
    for (const auto& [base, bias, transposed, adapter, beneath] : {experts.gate_up, experts.down}) {
      for (const Weight& own : {base, bias}) {
        if (own.trained()) results.push_back(own.gradient());
      }
      if (adapter) results.insert(results.end(), {adapter->down.gradient(), adapter->up.gradient()});
    }
    return results;
  }

  StackCase form = std::get<1>(GetParam());
  at::Device device = std::get<0>(GetParam()) == "sim" ? sim::device() : at::Device(at::kCUDA, 0);
  DType dtype = device.is_cuda() ? at::kBFloat16 : at::kFloat;
};

const std::vector<StackCase> stack_cases = {
    {"frozen"},
    {"rank_16", 16},
    {"dropout", 3, 0.3},
    {.name = "trained", .is_trained = true},
    {"packed", 0, 0, true},
    {"packed_rank_3", 3, 0, true},
    {"packed_dropout", 4, 0.3, true},
    {.name = "gpt_oss_trained", .is_trained = true, .as_gpt_oss = true},
    {.name = "gpt_oss_packed", .rank = 8, .is_packed = true, .as_gpt_oss = true}};

INSTANTIATE_TEST_SUITE_P(Experts, StackedExperts,
                         ::testing::Combine(::testing::ValuesIn(testing::accelerators()),
                                            ::testing::ValuesIn(stack_cases)),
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
