// The convolution and the delta rule: the CPU's kernels and the batched products, against the plain twins.

#include <gtest/gtest.h>

#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/gpu/kernels.h"
#include "support/tensors.h"

namespace burnish {
namespace {

using testing::close;

/// A prefix with three branches, one of which forks again; a long segment by itself; and a single token.
const std::vector<SegmentNode> forest = {{{0, 83, 0}},      {{83, 2, 83}, 0},   {{85, 131, 0}},    {{216, 64, 83}, 0},
                                         {{280, 1, 85}, 1}, {{281, 70, 85}, 1}, {{351, 1, 83}, 0}, {{352, 1, 0}}};
constexpr int64_t forest_tokens = 353;

class RecurrentTwins : public ::testing::TestWithParam<bool> {
 protected:
  void SetUp() override { at::manual_seed(0); }

  std::shared_ptr<const Kernels> batched = gpu::kernels_for(gpu::host_backend());
  const Kernels& fast = GetParam() ? cpu_kernels() : *batched;
  const Kernels& plain = plain_kernels();
};

INSTANTIATE_TEST_SUITE_P(Kernels, RecurrentTwins, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "cpu" : "batched"; });

DeltaRule random_rule(const DeltaShape& shape, int64_t tokens, const Recurrence& recurrence) {
  const int64_t channels = 2 * shape.keys() + shape.values();
  // Keys that are much alike make the triangular system hard, and some heads forget at once while others hardly do.
  return {shape, at::randn({tokens, channels}) + 2 * at::randn({channels}),
          -at::rand({tokens, shape.value_heads}) * at::logspace(-3, 1.5, shape.value_heads),
          at::rand({tokens, shape.value_heads}), &recurrence};
}

TEST_P(RecurrentTwins, DeltaRuleOverATreeOfSegments) {
  const Recurrence recurrence(forest, {}, {}, at::kCPU);
  for (const DeltaShape& shape : {DeltaShape{2, 7, 6, 5}, DeltaShape{3, 32, 3, 83}}) {
    const DeltaRule inputs = random_rule(shape, forest_tokens, recurrence);
    const Tensor expected = plain.delta_rule(inputs);
    EXPECT_TRUE(close(fast.delta_rule(inputs), expected));
    const Tensor grad = at::randn_like(expected);
    const DeltaGradients found = fast.delta_rule_backward(grad, inputs);
    const DeltaGradients wanted = plain.delta_rule_backward(grad, inputs);
    EXPECT_TRUE(close(found.qkv_TC, wanted.qkv_TC));
    EXPECT_TRUE(close(found.g_TH, wanted.g_TH));
    EXPECT_TRUE(close(found.beta_TH, wanted.beta_TH));
  }
}

TEST_P(RecurrentTwins, DeltaRuleFromAndToACache) {
  const DeltaShape shape{2, 9, 4, 70};
  for (const int64_t length : {1, 75}) {
    // Two fork from one row, one goes on in its own, and one starts from nothing.
    const Recurrence recurrence({{{0, 1}}, {{1, length}}, {{1 + length, 1}}, {{2 + length, 1}}}, {4, 4, 2, -1},
                                {0, 3, 2, 1}, at::kCPU);
    DeltaRule inputs = random_rule(shape, 3 + length, recurrence);
    const Tensor states = at::randn({5, 4, 9, 70});
    states[1].fill_(NAN);
    const Tensor expected_states = inputs.states_LHKU = states.clone();
    const Tensor expected = plain.delta_rule(inputs);
    inputs.states_LHKU = states;
    EXPECT_TRUE(close(fast.delta_rule(inputs), expected));
    EXPECT_TRUE(close(states, expected_states));
  }
}

TEST_P(RecurrentTwins, ConvolutionIsPyTorchsOnEachSequence) {
  const Recurrence recurrence(forest, {}, {}, at::kCPU);
  for (const auto& [taps, channels, then_silu] : {std::tuple{4, 531, true}, {3, 21, false}, {1, 5, true}}) {
    const Tensor x = at::randn({forest_tokens, channels}).requires_grad_();
    const Tensor weight = at::randn({taps, channels}).requires_grad_();
    const Tensor bias = at::randn({channels}).requires_grad_();
    std::vector<Tensor> sequences;
    std::vector<Tensor> parts;
    for (const auto& [run, parent] : forest) {
      const Tensor own = x.narrow(0, run.row, run.length);
      sequences.push_back(parent ? at::cat({sequences[*parent], own}) : own);
      const Tensor whole = at::conv1d(sequences.back().t(), weight.t().unsqueeze(1), bias, 1, taps - 1, 1, channels);
      parts.push_back(whole.t().narrow(0, run.position, run.length));
    }
    const Tensor expected = then_silu ? at::silu(at::cat(parts)) : at::cat(parts);
    const Tensor grad = at::randn_like(expected);
    expected.backward(grad);

    const Convolution inputs{x.detach(), recurrence.history().narrow(0, 0, forest_tokens), weight.detach(),
                             bias.detach(), then_silu};
    EXPECT_TRUE(close(fast.convolve(inputs), expected));
    const ConvolutionGradients found = fast.convolve_backward(grad, inputs);
    EXPECT_TRUE(close(found.x_LC, x.grad()));
    EXPECT_TRUE(close(found.taps_WC, weight.grad()));
    EXPECT_TRUE(close(found.bias_C, bias.grad()));
  }
}

}  // namespace
}  // namespace burnish
