#include "engine/engine.h"

#include <set>

#include "engine/tiny_policy.h"
#include "engine/walk.h"
#include "ops/kernels/sim/device.h"

namespace burnish {
namespace {

using testing::close;
using testing::random_example;
using testing::TinyPolicy;
using Recompute = EngineOptions::Recompute;

Passes one_pass(const Layout& layout, const Kernels& kernels = cpu_kernels()) {
  return {1, [layout, &kernels](size_t) { return Pass{.kernels = kernels, .layout = layout}; }};
}

const std::vector<Example> three_rows = {random_example(1, 12, 1), random_example(2, 31, 9), random_example(3, 97, 80)};

class EachFamily : public ::testing::TestWithParam<std::tuple<std::string, bool>> {
 protected:
  std::string family = std::get<0>(GetParam());
  bool with_adapter = std::get<1>(GetParam());
  TinyPolicy tiny{family, with_adapter};
};

INSTANTIATE_TEST_SUITE_P(Engine, EachFamily,
                         ::testing::Combine(::testing::ValuesIn(testing::families), ::testing::Bool()),
                         [](const auto& test) {
                           return std::get<0>(test.param) + (std::get<1>(test.param) ? "_lora" : "_full");
                         });

/// The bytes that a micro-batch holds on the simulated device when it reaches its loss.
int64_t bytes_at_the_loss(TinyPolicy& tiny) {
  const std::array row = {&three_rows[1]};
  const Batch batch{.examples = row, .extent = Extent::whole, .drops = true};
  const Layout layout = SegmentTree(batch, std::array<size_t, 1>{}, RandomKey(0)).lay_out(sim::device());
  std::ignore = tiny.take_gradients();
  int64_t bytes = -sim::bytes_in_use();
  EXPECT_TRUE(
      walk_forward_backward(tiny.policy, one_pass(layout, plain_kernels()), {}, [&](size_t, const Activations& output) {
        bytes += sim::bytes_in_use();
        return output.scores_NX.sum();
      }));
  return bytes;
}

// When weights are offloaded, each lease is a copy on the device, and a graph that kept one would keep its bytes.
TEST_P(EachFamily, NoGraphHoldsAWeight) {
  for (const Quantization& quantization : {Quantization{}, {.four_bits = with_adapter, .nested = true}}) {
    const RuntimeOptions runtime{.device_name = "sim", .quantization = quantization};
    TinyPolicy resident(family, with_adapter, runtime);
    TinyPolicy offloaded(family, with_adapter, runtime,
                         ExecutionPlan{{.device = sim::device(), .offload_params = true}});

    int64_t leased_and_prefetched = 0;
    for (const auto& block : std::span(offloaded.policy.model().blocks).last(2)) {
      for (const Weight& weight : block->weights) {
        const StoredWeight& stored = offloaded.policy.store().at(weight);
        leased_and_prefetched += static_cast<int64_t>(stored.value.held.nbytes());
        if (stored.packed) leased_and_prefetched += static_cast<int64_t>(stored.scales.held.nbytes());
      }
    }
    EXPECT_EQ(bytes_at_the_loss(offloaded), bytes_at_the_loss(resident) + leased_and_prefetched);
    EXPECT_TRUE(offloaded.take_gradients().equal(resident.take_gradients()));
  }
}

TEST(Engine, RowsWithOneAndNineTargetsGiveOneGradientHoweverTheyAreCut) {
  TinyPolicy tiny("llama2");
  const Tensor together = tiny.gradients({three_rows[0], three_rows[1]});
  EXPECT_TRUE(close(tiny.gradients({three_rows[0], three_rows[1]}, {.micro_batch_tokens = 1}), together));
  // Each target has the same weight, so the rows' own means count 1 to 9.
  EXPECT_TRUE(close(0.1 * tiny.gradients({three_rows[0]}) + 0.9 * tiny.gradients({three_rows[1]}), together));
}

TEST(Engine, ChangingOnePackedRowLeavesTheOthersLogProbsAlone) {
  TinyPolicy tiny("qwen3");
  const auto log_probs_after = [&](const Example& first) {
    const std::array<const Example*, 2> rows = {&first, &three_rows[1]};
    Tensor log_probs_N;
    EXPECT_TRUE(walk_forward(tiny.policy, one_pass(SegmentTree({rows}, std::array<size_t, 2>{0, 1}).lay_out()),
                             [&](size_t, const Activations& output) { log_probs_N = output.scores_NX.select(1, 0); }));
    return log_probs_N.slice(0, -9);
  };
  EXPECT_TRUE(log_probs_after(three_rows[0]).equal(log_probs_after(three_rows[2])));
}

TEST(Engine, RecomputesAsFewBlocksAsMemoryAllows) {
  TinyPolicy tiny("llama3");
  const Tensor expected = tiny.gradients(three_rows);
  std::set<size_t> counts;
  size_t before = tiny.policy.model().blocks.size();
  for (int64_t free_bytes = 0; free_bytes < 1'000'000; free_bytes += 50'000) {
    const size_t recomputed = Engine(tiny.policy, {}, free_bytes).recomputed_blocks({.tokens = 137, .scored = 90});
    EXPECT_LE(recomputed, std::exchange(before, recomputed));
    if (counts.insert(recomputed).second) EXPECT_TRUE(tiny.gradients(three_rows, {}, free_bytes).equal(expected));
  }
  EXPECT_THAT(counts, ::testing::IsSupersetOf({0, 2, 4}));
}

TEST(Engine, AGradientThatIsNotFiniteChangesNoWeight) {
  TinyPolicy tiny("gpt2");
  const Tensor expected = tiny.gradients(three_rows);
  const Objective broken{
      .loss = [](const Scores& scores, const StepCounts&) { return (scores[Score::log_prob] * NAN).sum(); }};
  Engine engine(tiny.policy, {}, 1 << 30);
  engine.forward_backward({std::array{three_rows.data()}}, broken, RandomKey(0));
  EXPECT_TRUE(std::isnan(engine.step(0.1, 1)));
  EXPECT_TRUE(tiny.gradients(three_rows).equal(expected));
}

TEST(Engine, OffloadedActivationsLeaveTheDevice) {
  TinyPolicy tiny("llama3", false, {.device_name = "sim"});
  const auto bytes_at_the_head = [&](const EngineOptions& options) {
    int64_t bytes = 0;
    const Objective probe{.loss = [&](const Scores& scores, const StepCounts&) {
      bytes = std::max(bytes, sim::bytes_in_use());
      return scores[Score::log_prob].sum();
    }};
    std::ignore = tiny.take_gradients();
    Engine(tiny.policy, options, 1 << 30).forward_backward({std::array{&three_rows[2]}}, probe, RandomKey(0));
    return bytes;
  };
  const int64_t recomputed = bytes_at_the_head({.recompute = Recompute::always});
  constexpr int64_t two_layers_inputs = int64_t{2} * 96 * 24 * 4;
  EXPECT_EQ(bytes_at_the_head({.offload_activations = true}), recomputed - two_layers_inputs);
  EXPECT_LT(recomputed, bytes_at_the_head({.recomputed_layers = 1}));
  EXPECT_LT(bytes_at_the_head({.recomputed_layers = 1}), bytes_at_the_head({.recompute = Recompute::never}));
}

/// A loss whose gradient, `slope` for each log-prob, passes through fp16.
Objective through_half(double slope) {
  return {.loss = [slope](const Scores& scores, const StepCounts&) {
    return scores[Score::log_prob].to(at::kHalf).to(at::kDouble).sum() * slope;
  }};
}

TEST(Engine, LossScalingKeepsSmallGradientsAndBacksOffFromLargeOnes) {
  const auto norm_of = [](double slope, DType dtype) {
    TinyPolicy tiny("llama3", false, {.named_dtype = dtype});
    Engine engine(tiny.policy, {}, 1 << 30);
    double norm = 0;
    do {
      engine.forward_backward({std::array{&three_rows[1]}}, through_half(slope), RandomKey(0));
      norm = engine.step(0, 1);
    } while (!std::isfinite(norm) && engine.loss_scale().lower());
    return std::pair(norm / slope, engine.loss_scale().factor());
  };
  const double unit = norm_of(1, at::kFloat).first;
  const auto is_unit = ::testing::DoubleNear(unit, unit * 1e-3);
  EXPECT_THAT(norm_of(0x1p-30, at::kFloat), ::testing::Pair(0, 1));
  EXPECT_THAT(norm_of(0x1p-30, at::kHalf), ::testing::Pair(is_unit, 65536));
  EXPECT_THAT(norm_of(64, at::kHalf), ::testing::Pair(is_unit, 512));
  EXPECT_FALSE(std::isfinite(norm_of(1e6, at::kHalf).first));
}

}  // namespace
}  // namespace burnish
