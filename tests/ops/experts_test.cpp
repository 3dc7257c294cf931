// The grouped products and the balance loss against autograd on their formulas.

#include "ops/experts/experts.h"

#include "ops/experts/routing.h"
#include "ops/kernels/sim/device.h"
#include "ops/pointwise.h"
#include "support/tensors.h"

namespace burnish {
namespace {

using testing::bound_weight;
using testing::close;

constexpr int64_t all_tokens = 41;
constexpr int64_t stream_width = 19;
constexpr int64_t wide = 23;
constexpr int64_t expert_count = 5;
constexpr int64_t adapter_rank = 3;
constexpr int64_t idle = 3;

/// Rows of these lengths, whose dropout follows from their lengths alone.
Layout rows_of(const std::vector<int64_t>& lengths, at::Device device = at::kCPU) {
  LayoutBuilder builder;
  for (const int64_t length : lengths) {
    builder.add({.tokens = std::vector<TokenId>(length, 1), .dropout_key = RandomKey(length)});
  }
  return builder.build(device);
}

/// Trained experts, whose gates and ups share an adapter in PEFT's fused form.
struct Layer {
  explicit Layer(at::Device where = at::kCPU) : device(where) {
    experts = {{.weight = bound_weight(gates_and_ups),
                .adapter = Adapter{bound_weight(lora_a), bound_weight(lora_b), 0.7, dropout}},
               {.weight = bound_weight(downs)}};
    // An expert that nobody chooses.
    logits.detach().select(1, idle).fill_(-20);
  }

  [[nodiscard]] Tensor leaf(at::IntArrayRef shape, uint64_t seed) const {
    at::manual_seed(seed);
    return (at::randn(shape) / 2).to(device).requires_grad_();
  }

  [[nodiscard]] Tensor mix(const Pass& pass, const Tensor& x_TD, const Tensor& logits_TE) const {
    const Routing routing(logits_TE, {2, true});
    return mix_experts(pass, experts, x_TD, routing.chosen_TC, routing.shares_TC);
  }

  /// Every expert on every token.
  [[nodiscard]] Tensor formula(const Pass& pass, const Tensor& x_TD, const Tensor& logits_TE) const {
    const Tensor second_T1 = std::get<0>(logits_TE.kthvalue(expert_count - 1, 1, true));
    const Tensor shares_TE = logits_TE.masked_fill(logits_TE < second_T1, -1e9).softmax(1);
    const Tensor dropped_TD = x_TD * drop(pass, dropout, at::ones_like(x_TD));
    const Tensor update = at::einsum(
        "ore,eri->eoi", {lora_b.view({-1, adapter_rank, expert_count}), lora_a.view({expert_count, adapter_rank, -1})});
    const auto halves = (x_TD.matmul(gates_and_ups.mT()) + 0.7 * dropped_TD.matmul(update.mT())).chunk(2, 2);
    return at::einsum("te,etf,edf->td", {shares_TE, at::silu(halves[0]) * halves[1], downs});
  }

  at::Device device;
  Dropout dropout = Dropout::at("experts", 0.3);
  Tensor gates_and_ups = leaf({expert_count, 2 * wide, stream_width}, 1);
  Tensor downs = leaf({expert_count, stream_width, wide}, 2);
  Tensor lora_a = leaf({expert_count * adapter_rank, stream_width}, 3);
  Tensor lora_b = leaf({2 * wide, adapter_rank* expert_count}, 4);
  Tensor x = leaf({all_tokens, stream_width}, 5);
  Tensor logits = leaf({all_tokens, expert_count}, 6);
  Experts experts;
};

TEST(Experts, ValuesAndGradientsAreThoseOfRunningEveryExpertOnEveryToken) {
  const Layer twin;
  const Tensor expected =
      twin.formula({.kernels = plain_kernels(), .layout = rows_of({all_tokens})}, twin.x, twin.logits);
  const Tensor grad = at::randn_like(expected);
  expected.backward(grad);

  const at::Device host = at::kCPU;
  for (const auto& [kernels, device] : {std::pair{&cpu_kernels(), host}, std::pair{&plain_kernels(), host},
                                        std::pair{&plain_kernels(), sim::device()}}) {
    const Layer layer(device);
    const Pass pass{.kernels = *kernels, .layout = rows_of({all_tokens}, device)};
    const Tensor actual = layer.mix(pass, layer.x, layer.logits);
    actual.backward(grad.to(device));

    EXPECT_TRUE(close(actual.cpu(), expected));
    EXPECT_TRUE(close(layer.x.grad().cpu(), twin.x.grad()));
    EXPECT_TRUE(close(layer.logits.grad().cpu(), twin.logits.grad()));
    const auto expert = [&](int64_t index) { return layer.experts.at(index, {0, expert_count}); };
    EXPECT_TRUE(close(expert(0).up.adapter->down.gradient().cpu(), twin.lora_a.grad()));
    EXPECT_TRUE(close(expert(0).up.adapter->up.gradient().cpu(), twin.lora_b.grad()));
    for (int64_t i = 0; i < expert_count; ++i) {
      const auto [gate, up, down] = expert(i);
      EXPECT_TRUE(close(at::cat({gate.weight.gradient(), up.weight.gradient()}).cpu(), twin.gates_and_ups.grad()[i]));
      EXPECT_TRUE(close(down.weight.gradient().cpu(), twin.downs.grad()[i]));
      EXPECT_EQ(down.weight.gradient().any().item<bool>(), i != idle);
    }
  }
}

TEST(Experts, ARowHasTheSameBitsAloneAsAfterAnother) {
  const Layer layer;
  const Pass both{.kernels = cpu_kernels(), .layout = rows_of({30, 11})};
  const Pass alone{.kernels = cpu_kernels(), .layout = rows_of({11})};
  EXPECT_TRUE(layer.mix(both, layer.x, layer.logits)
                  .slice(0, 30)
                  .equal(layer.mix(alone, layer.x.slice(0, 30), layer.logits.slice(0, 30))));
}

TEST(Experts, AnEmptyMicroBatchRunsBothWays) {
  const Layer layer;
  const Pass pass{.kernels = cpu_kernels(), .layout = rows_of({})};
  const Tensor logits = layer.logits.slice(0, 0, 0);
  const Tensor balance_S = balance_loss(pass.layout, Routing(logits, {2, true}).statistics(), 1);
  EXPECT_EQ(balance_S.numel(), 0);
  (layer.mix(pass, layer.x.slice(0, 0, 0), logits).sum() + balance_S.sum()).backward();
  EXPECT_FALSE(layer.x.grad().any().item<bool>());
}

TEST(Experts, ASharedPrefixCountsInTheBalanceOfEachOfItsRows) {
  const std::vector<TokenId> ids(7, 1);
  LayoutBuilder builder;
  const size_t prompt = builder.add({.tokens = std::span(ids).first(4)});
  builder.add({.tokens = {}, .parent = prompt});
  builder.add({.tokens = ids, .parent = prompt});
  builder.add({.tokens = std::span(ids).first(3)});
  builder.add({.tokens = std::span(ids).first(2), .parent = prompt});
  const std::vector<std::vector<int64_t>> rows = {
      {0, 1, 2, 3}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, {11, 12, 13}, {0, 1, 2, 3, 14, 15}};

  at::manual_seed(0);
  const Tensor twin = at::randn({2, 16, expert_count}).requires_grad_();
  std::vector<Tensor> losses;
  for (const auto& row : rows) {
    const Tensor probabilities = twin.index_select(1, at::tensor(row)).flatten(0, 1).softmax(1);
    const Tensor load = at::one_hot(std::get<1>(probabilities.topk(2)), expert_count).sum(at::IntArrayRef{0, 1}) /
                        probabilities.size(0);
    losses.push_back(expert_count * load.dot(probabilities.mean(0)));
  }
  const Tensor expected = at::stack(losses);
  expected.sum().backward();

  const Tensor logits = twin.detach().to(sim::device()).requires_grad_();
  const Tensor statistics = Routing(logits[0], {2, false}).statistics() + Routing(logits[1], {2, true}).statistics();
  const Tensor actual = balance_loss(builder.build(sim::device()), statistics, 2);
  actual.sum().backward();
  EXPECT_TRUE(close(actual.cpu(), expected));
  EXPECT_TRUE(close(logits.grad().cpu(), twin.grad()));
}

TEST(Experts, JitterIsUniformAroundOne) {
  const Pass pass{.kernels = plain_kernels(), .layout = rows_of({all_tokens}, sim::device())};
  const Tensor noise = jitter(pass, Dropout::at("router", 0.2), at::ones({all_tokens, 500}, sim::device())).cpu();
  EXPECT_NEAR(noise.min().item<double>(), 0.8, 1e-3);
  EXPECT_NEAR(noise.max().item<double>(), 1.2, 1e-3);
  EXPECT_NEAR(noise.std().item<double>(), 0.2 / std::sqrt(3), 2e-3);
}

}  // namespace
}  // namespace burnish
