// Each op's hand-written backward pass against autograd on its formula.

#include "ops/attention.h"
#include "ops/embedding.h"
#include "ops/log_probs.h"
#include "ops/pointwise.h"
#include "support/tensors.h"

namespace burnish {
namespace {

using testing::bound_weight;
using testing::close;

constexpr int64_t token_count = 150;

Tensor leaf(at::IntArrayRef shape) { return at::randn(shape).requires_grad_(); }
Tensor copy_of(const Tensor& x) { return x.detach().clone().requires_grad_(); }

class Gradients : public ::testing::TestWithParam<const Kernels*> {
 protected:
  Gradients() {
    at::manual_seed(0);
    const std::vector<TokenId> ids(token_count, 1);
    LayoutBuilder builder;
    const size_t segment = builder.add({.tokens = ids, .dropout_key = RandomKey(1)});
    for (int64_t i = 0; i < token_count; ++i) builder.score(segment, i, static_cast<TokenId>(i % 11));
    pass.layout = builder.build();
  }

  static void backward_both(const Tensor& actual, const Tensor& expected) {
    EXPECT_TRUE(close(actual, expected));
    const Tensor grad = at::randn_like(expected);
    actual.backward(grad);
    expected.backward(grad);
  }

  Pass pass{.kernels = *GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Ops, Gradients, ::testing::Values(&plain_kernels(), &cpu_kernels()),
                         [](const auto& kernels) { return kernels.index == 0 ? "plain" : "cpu"; });

TEST_P(Gradients, LinearWithAnAdapterAndDropout) {
  for (const bool transposed : {false, true}) {
    const Tensor weight = transposed ? leaf({19, 23}) : leaf({23, 19});
    const Tensor bias = leaf({23});
    const Tensor down = leaf({3, 19});
    const Tensor up = leaf({23, 3});
    const Dropout dropout = Dropout::at("adapter", transposed ? 0 : 0.4);
    const Linear linear{bound_weight(weight), bound_weight(bias), transposed,
                        Adapter{bound_weight(down), bound_weight(up), 1.7, dropout}};
    const Tensor x = leaf({token_count, 19});
    const Tensor twin = copy_of(x);
    const Tensor mask = drop(pass, dropout, at::ones({token_count, 19}));

    backward_both(project(pass, linear, x),
                  twin.mm(transposed ? weight : weight.t()) + bias + 1.7 * (twin * mask).mm(down.t()).mm(up.t()));
    EXPECT_TRUE(close(x.grad(), twin.grad()));
    EXPECT_TRUE(close(linear.weight.gradient(), weight.grad()));
    EXPECT_TRUE(close(linear.bias.gradient(), bias.grad()));
    EXPECT_TRUE(close(linear.adapter->down.gradient(), down.grad()));
    EXPECT_TRUE(close(linear.adapter->up.gradient(), up.grad()));
  }
}

TEST_P(Gradients, LayersThatReadOneInputWithAndWithoutAdaptersAndDropout) {
  // Of each layer's adapter; a negative one stands for none.
  for (const auto& rates : {std::array{-1.0, 0.0, 0.0}, {0.0, 0.4, -1.0}, {0.3, 0.0, 0.4}}) {
    const Tensor x = leaf({token_count, 19});
    const Tensor twin = copy_of(x);
    std::vector<Linear> linears;
    std::vector<Tensor> expected;
    std::vector<std::pair<Weight, Tensor>> trained;
    const auto train = [&](const Tensor& value) { return trained.emplace_back(bound_weight(value), value).first; };
    for (const double rate : rates) {
      const Tensor weight = leaf({7 + 30 * std::ssize(linears), 19});
      Linear& linear = linears.emplace_back(Linear{.weight = train(weight)});
      expected.push_back(twin.mm(weight.t()));
      if (rate < 0) continue;
      const Tensor down = leaf({3, 19});
      const Tensor up = leaf({weight.size(0), 3});
      linear.adapter = Adapter{train(down), train(up), 1.7, Dropout::at(std::to_string(linears.size()), rate)};
      const Tensor mask = drop(pass, linear.adapter->dropout, at::ones({token_count, 19}));
      expected.back() = expected.back() + 1.7 * (twin * mask).mm(down.t()).mm(up.t());
    }

    backward_both(at::cat(project_each(pass, linears, x), 1), at::cat(expected, 1));
    EXPECT_TRUE(close(x.grad(), twin.grad()));
    for (const auto& [weight, value] : trained) EXPECT_TRUE(close(weight.gradient(), value.grad()));
  }
}

TEST_P(Gradients, AGatedMlpOfWhichOnlyThePartsAfterSomePointAreTrained) {
  for (const int frozen : {0, 1, 2}) {
    const Tensor x = at::randn({token_count, 19}).requires_grad_(frozen == 0);
    const Tensor twin = copy_of(x);
    const Tensor gate = leaf({23, 19});
    const Tensor up = leaf({23, 19});
    const Tensor down = leaf({17, 23});
    const std::array first = {Linear{bound_weight(gate, frozen < 2)}, Linear{bound_weight(up, frozen < 2)}};
    const Linear last{bound_weight(down)};

    backward_both(project_gated(pass, first, Activation::silu, last, x),
                  (at::silu(twin.mm(gate.t())) * twin.mm(up.t())).mm(down.t()));
    EXPECT_TRUE(close(last.weight.gradient(), down.grad()));
    EXPECT_TRUE(frozen >= 1 || close(x.grad(), twin.grad()));
    EXPECT_TRUE(frozen >= 2 || close(first[0].weight.gradient(), gate.grad()));
    EXPECT_TRUE(frozen >= 2 || close(first[1].weight.gradient(), up.grad()));
  }
}

TEST_P(Gradients, EmbeddingWithRepeatsAndAFixedRow) {
  const Tensor table = leaf({7, 5});
  const Tensor ids = at::randint(7, {token_count}, at::kLong);
  const Embedding embedding{.table = bound_weight(table), .fixed_row = 2};
  backward_both(embed(pass, embedding, ids), at::embedding(table, ids, 2));
  EXPECT_TRUE(close(embedding.table.gradient(), table.grad()));
}

TEST_P(Gradients, LayerNormThenDropout) {
  const Tensor gain = leaf({19});
  const Tensor bias = leaf({19});
  const Norm norm{bound_weight(gain), bound_weight(bias), {1e-3, true}};
  const Dropout dropout = Dropout::at("residual", 0.5);
  const Tensor x = leaf({token_count, 19});
  const Tensor twin = copy_of(x);
  backward_both(drop(pass, dropout, normalize(pass, norm, x)),
                at::layer_norm(twin, {19}, gain, bias, 1e-3) * drop(pass, dropout, at::ones({token_count, 19})));
  EXPECT_TRUE(close(x.grad(), twin.grad()));
  EXPECT_TRUE(close(norm.gain.gradient(), gain.grad()));
  EXPECT_TRUE(close(norm.bias.gradient(), bias.grad()));
}

TEST_P(Gradients, AttentionWithDropout) {
  const AttentionSettings settings{.scale = 0.2, .dropout = Dropout::at("attention", 0.3)};
  const Tensor qkv = leaf({3, token_count, 1, token_count});
  const Tensor twin = copy_of(qkv);
  // With equal scores and the identity for values, the output is the mask over the number of keys seen.
  const Tensor zeros = at::zeros({token_count, 1, token_count});
  const Tensor mask = attend(pass, settings, 0, zeros, zeros, at::eye(token_count).unsqueeze(1)).squeeze(1) *
                      at::arange(1, token_count + 1).unsqueeze(1);
  const Tensor scores =
      twin[0].squeeze(1).mm(twin[1].squeeze(1).t()) * 0.2 + at::full({token_count, token_count}, -1e9).triu(1);

  backward_both(attend(pass, settings, 0, qkv[0], qkv[1], qkv[2]).squeeze(1),
                (scores.softmax(1) * mask).mm(twin[2].squeeze(1)));
  EXPECT_TRUE(close(qkv.grad(), twin.grad()));
  EXPECT_NEAR(mask.sum().item<double>() / (token_count * (token_count + 1) / 2.0), 1, 0.03);
  EXPECT_NEAR(mask.max().item<double>(), 1 / 0.7, 1e-4);
}

TEST_P(Gradients, TiledLogProbsWithTheGradientKnownBeforeOrAfter) {
  for (const bool known_before : {false, true}) {
    const Tensor weight = leaf({11, 19});
    const Linear head{.weight = bound_weight(weight)};
    const Tensor hidden = leaf({token_count, 19});
    const Tensor twin = copy_of(hidden);
    const Tensor grad = at::randn({token_count});
    pass.known_gradient_N = known_before ? grad : Tensor();

    const TokenScores scores = score_targets(pass, head, hidden, /*tile=*/1);
    const Tensor log_probs = twin.mm(weight.t()).log_softmax(1);
    const Tensor expected = log_probs.gather(1, pass.layout.targets_N.unsqueeze(1)).squeeze(1);
    EXPECT_TRUE(close(scores.log_probs_N, expected));
    EXPECT_TRUE(close(scores.entropy_N, -(log_probs.exp() * log_probs).sum(1)));
    EXPECT_TRUE(scores.top_tokens_N.equal(log_probs.argmax(1)));
    EXPECT_TRUE(close(scores.mean_logits_N, twin.mm(weight.t()).mean(1)));
    EXPECT_TRUE(close(scores.collisions_N, (2 * log_probs).logsumexp(1)));

    scores.log_probs_N.backward(grad);
    expected.backward(grad);
    EXPECT_TRUE(close(hidden.grad(), twin.grad()));
    EXPECT_TRUE(close(head.weight.gradient(), weight.grad()));
  }
}

TEST_P(Gradients, ALessonIsTakenTileByTileUnderACapAndATemperature) {
  const Tensor weight = leaf({11, 19});
  const Tensor teacher = at::randn({token_count, 11});
  const Linear head{bound_weight(weight)};
  const Tensor x = leaf({token_count, 19});
  const Tensor twin = copy_of(x);
  pass.temperature = 0.7;
  pass.lesson = {[&](int64_t begin, int64_t end) { return teacher.slice(0, begin, end).clone(); }, 1};

  const Tensor own = ((twin.mm(weight.t()) / 3).tanh() * 3 / 0.7).log_softmax(1);
  backward_both(score_targets(pass, head, x, 1, {}, 3).log_probs_N,
                (own.exp() * ((teacher / 0.7).log_softmax(1) - own)).sum(1));
  EXPECT_TRUE(close(x.grad(), twin.grad()));
  EXPECT_TRUE(close(head.weight.gradient(), weight.grad()));
}

TEST_P(Gradients, AFrozenHeadNeedsItsWeightOnlyInTheForwardPass) {
  const Tensor weight = at::randn({11, 19});
  const Linear head{.weight = Weight({.name = "head", .shape = {11, 19}})};
  const Tensor hidden = leaf({token_count, 19});
  const Tensor twin = copy_of(hidden);
  head.weight.bind(weight, {});
  const Tensor log_probs = score_targets(pass, head, hidden, /*tile=*/1).log_probs_N;
  head.weight.unbind();

  backward_both(log_probs, twin.mm(weight.t()).log_softmax(1).gather(1, pass.layout.targets_N.unsqueeze(1)).squeeze(1));
  EXPECT_TRUE(close(hidden.grad(), twin.grad()));
}

}  // namespace
}  // namespace burnish
