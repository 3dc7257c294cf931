// Each SIMD kernel against its plain twin, on every instruction set that this processor has.

#include "ops/kernels/kernels.h"

#include <set>
#include <thread>

#include <ATen/Parallel.h>
#include <hwy/targets.h>

#include "ops/kernels/cpu/simd.h"
#include "ops/kernels/cpu/simd_attention.h"
#include "support/tensors.h"

namespace burnish {
namespace {

using testing::close;

std::vector<int64_t> instruction_sets() {
  std::vector<int64_t> sets;
  for (const int64_t set : {HWY_AVX3, HWY_AVX2, HWY_NEON, HWY_STATIC_TARGET}) {
    if ((hwy::SupportedTargets() & set) != 0 && std::ranges::count(sets, set) == 0) sets.push_back(set);
  }
  return sets;
}

class Twins : public ::testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    at::manual_seed(0);
    at::set_num_threads(3);
    hwy::SetSupportedTargetsForTest(GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  const Kernels& fast = cpu_kernels();
  const Kernels& plain = plain_kernels();
};

INSTANTIATE_TEST_SUITE_P(Kernels, Twins, ::testing::ValuesIn(instruction_sets()),
                         [](const auto& set) { return std::string(hwy::TargetName(set.param)); });

int64_t pick(std::initializer_list<int64_t> values) {
  return values.begin()[at::randint(std::ssize(values), {}).item<int64_t>()];
}

Tensor any_matrix(int64_t rows, int64_t columns) {
  const auto dtype = std::array{at::kFloat, at::kFloat, at::kBFloat16, at::kHalf}[pick({0, 1, 2, 3})];
  const int64_t margin = pick({0, 3});
  if (pick({0, 1}) == 0) return at::randn({rows, columns + margin}).to(dtype).narrow(1, 0, columns);
  return at::randn({columns, rows + margin}).to(dtype).narrow(1, 0, rows).t();
}

TEST_P(Twins, SumsOfProductsInAnyShapeTypeAndOrientation) {
  for (int trial = 0; trial < 200; ++trial) {
    const int64_t rows = pick({1, 2, 5, 7, 16, 21, 53, 131});
    const int64_t columns = pick({1, 3, 16, 17, 47, 65, 208, 211, 449});
    std::vector<Product> products;
    for (int64_t left = pick({1, 2, 3}); left > 0; --left) {
      const int64_t depth = pick({0, 1, 3, 16, 61, 67, 96, 521, 576, 811});
      products.push_back({any_matrix(rows, depth), any_matrix(depth, columns)});
    }
    const Into into = trial % 2 == 0 ? Into::overwrite : Into::add;
    // The margin shows any write outside the result.
    const Tensor expected = at::randn({rows, columns + 2});
    const Tensor actual = expected.clone();
    plain.multiply(expected.narrow(1, 1, columns), products, into);
    fast.multiply(actual.narrow(1, 1, columns), products, into);
    ASSERT_TRUE(close(actual, expected)) << "trial " << trial;
  }
}

TEST_P(Twins, ProductsWithAQuantisedMatrix) {
  for (int trial = 0; trial < 100; ++trial) {
    Quantized weight{.rows = pick({1, 7, 64, 211, 530}), .columns = pick({1, 5, 48, 67, 576})};
    const int64_t count = weight.rows * weight.columns;
    const bool four_bits = trial % 3 != 0;
    weight.codes =
        four_bits ? at::randint(256, {(count + 1) / 2}, at::kByte) : at::randint(-127, 128, {count}, at::kChar);
    weight.levels = four_bits ? at::randn({16}) : Tensor();
    weight.block = four_bits ? pick({32, 64, 4096}) : weight.columns;
    weight.scales = at::rand({(count + weight.block - 1) / weight.block});

    const Matrix b(weight, trial % 2 == 0);
    const Tensor a = at::randn({pick({1, 13, 100}), b.size(0)});
    const Tensor actual = at::empty({a.size(0), b.size(1)});
    const Tensor expected = at::empty_like(actual);
    plain.multiply(expected, {{a, b}}, Into::overwrite);
    fast.multiply(actual, {{a, b}}, Into::overwrite);
    ASSERT_TRUE(close(actual, expected)) << "trial " << trial;
  }
}

TEST_P(Twins, AProductsRowHasTheSameBitsInAnyBatchOnAnyThreads) {
  const Tensor x = at::randn({101, 811});
  const Tensor weight = at::randn({449, 811});
  const auto product = [&](const Tensor& rows, int threads) {
    at::set_num_threads(threads);
    Tensor out = at::empty({rows.size(0), 449});
    fast.multiply(out, {{rows, weight.t()}}, Into::overwrite);
    return out;
  };
  const Tensor whole = product(x, 1);
  for (const int threads : {2, 7, 33}) EXPECT_TRUE(product(x, threads).equal(whole)) << threads;
  for (const int rows : {1, 8, 13, 27, 32})
    EXPECT_TRUE(product(x.narrow(0, 40, rows), 2).equal(whole.narrow(0, 40, rows))) << rows;
}

TEST_P(Twins, SiblingProductsHaveTheBitsThatEachHasAlone) {
  for (int trial = 0; trial < 40; ++trial) {
    at::set_num_threads(static_cast<int>(pick({1, 2, 5})));
    const Tensor x = at::randn({pick({1, 16, 53, 131}), pick({0, 61, 521})});
    std::vector<Multiplication> all;
    std::vector<Tensor> alone;
    for (int64_t left = pick({1, 2, 3}); left > 0; --left) {
      const int64_t columns = pick({0, 3, 65, 449});
      const Into into = pick({0, 1}) == 0 ? Into::overwrite : Into::add;
      all.push_back({at::randn({x.size(0), columns}), {{x, any_matrix(x.size(1), columns)}}, into});
      fast.multiply(alone.emplace_back(all.back().out.clone()), all.back().products, into);
    }
    fast.multiply_siblings(all);
    for (size_t i = 0; i < all.size(); ++i) ASSERT_TRUE(all[i].out.equal(alone[i])) << "trial " << trial;
  }
}

TEST_P(Twins, TheExponentialIsGoodToTwoUnitsInTheLastPlace) {
  const Tensor x = at::linspace(-60, 1, 100003);
  const Tensor actual = x.clone();
  simd::rows().exponentiate(actual.data_ptr<float>(), actual.numel(), 1, 0);
  EXPECT_LT((actual / x.to(at::kDouble).exp() - 1).abs().max().item<double>(), 0x1p-22);

  std::array edges = {0.0F, -61.0F, -1e30F, -INFINITY, NAN};
  simd::rows().exponentiate(edges.data(), std::ssize(edges), 1, 0);
  EXPECT_TRUE(std::ranges::equal(std::span(edges).first(4), std::array{1.0F, 0.0F, 0.0F, 0.0F}));
  EXPECT_TRUE(std::isnan(edges[4]));
}

TEST_P(Twins, Norms) {
  const Tensor x = at::randn({67, 3, 37}) + 0.5;
  const Tensor grad = at::randn_like(x);
  const Tensor gain = at::randn({37}).to(at::kBFloat16);
  for (const NormSettings settings : {NormSettings{1e-2}, {1e-2, true}, {1e-2, false, 1}}) {
    const Tensor bias = settings.centred ? at::randn({37}) : Tensor();
    EXPECT_TRUE(close(fast.normalize(x, gain, bias, settings), plain.normalize(x, gain, bias, settings)));
    const Tensor expected_sum = at::ones({37});
    const Tensor actual_sum = at::ones({37});
    EXPECT_TRUE(close(fast.normalize_backward(grad, x, gain, settings, actual_sum),
                      plain.normalize_backward(grad, x, gain, settings, expected_sum)));
    EXPECT_TRUE(close(actual_sum, expected_sum));
  }
}

TEST_P(Twins, RotationOfWholeHeadsAndOfAPart) {
  for (const auto& [width, pairs] : {std::pair{38, 19}, {38, 7}, {64, 24}}) {
    const Tensor x = at::randn({211, 3, width});
    const Tensor angles = at::randn({211, pairs});
    const Tensor turned = fast.rotate(x, angles.cos(), angles.sin());
    EXPECT_TRUE(close(turned, plain.rotate(x, angles.cos(), angles.sin())));
    EXPECT_TRUE(turned.slice(2, pairs + pairs).equal(x.slice(2, pairs + pairs)));
  }
}

TEST_P(Twins, SwiGluAndGeGlu) {
  const Tensor gate = at::randn({211, 131}) * 3;
  gate[0].narrow(0, 0, 2).copy_(at::tensor({-200.0F, 100.0F}));
  const Tensor up = at::randn_like(gate);
  const Tensor grad = at::randn_like(gate);
  for (const Activation activation : {Activation::silu, Activation::gelu_tanh}) {
    EXPECT_TRUE(close(fast.glu(gate, up, activation), plain.glu(gate, up, activation), 1e-6));
    const auto [fast_gate, fast_up] = fast.glu_backward(grad, gate, up, activation);
    const auto [plain_gate, plain_up] = plain.glu_backward(grad, gate, up, activation);
    EXPECT_TRUE(close(fast_gate, plain_gate));
    EXPECT_TRUE(close(fast_up, plain_up, 1e-6));
  }
}

TEST_P(Twins, DropoutDrawsTheSameMaskAtItsRate) {
  const Tensor ones = at::ones({401, 211});
  const Tensor keys = at::randint(int64_t{1} << 32, {401}, at::kLong);
  const Tensor here = fast.drop(ones, keys, Dropout::at("here", 0.3));
  EXPECT_TRUE(close(here, plain.drop(ones, keys, Dropout::at("here", 0.3))));

  const auto share = [](const Tensor& mask) { return mask.to(at::kDouble).mean().item<double>(); };
  const Tensor dropped = here.eq(0);
  EXPECT_NEAR(share(dropped), 0.3, 0.006);
  EXPECT_NEAR(share(here), 1, 0.01);
  // Independent draws are both dropped 9% of the time.
  EXPECT_NEAR(share(dropped & fast.drop(ones, keys, Dropout::at("there", 0.3)).eq(0)), 0.09, 0.005);
  EXPECT_NEAR(share(dropped & dropped.roll(1, 0)), 0.09, 0.005);
  EXPECT_NEAR(share(dropped & dropped.roll(1, 1)), 0.09, 0.005);
}

TEST_P(Twins, AttentionOverSegmentsPrefixesAndWindows) {
  // A prefix with two branches, a long segment by itself, and a single token. Then a short prefix with a short branch
  // and two long ones, the last of which forks again.
  const burnish::Run prefix{0, 83, 0};
  const std::vector<burnish::Run> own = {prefix, {83, 29, 83}, {112, 101, 83}, {213, 631, 0}, {844, 1, 0}};
  std::vector<AttentionSpan> spans;
  spans.reserve(own.size());
  for (const auto& run : own) spans.push_back({run, run.position > 0 ? std::vector{prefix, run} : std::vector{run}});
  const burnish::Run start{845, 7, 0};
  const burnish::Run last{896, 31, 7};
  const std::vector<std::vector<burnish::Run>> paths = {
      {start}, {start, {852, 3, 7}}, {start, {855, 41, 7}}, {start, last}, {start, last, {927, 10, 38}}};
  for (const auto& path : paths) spans.push_back({path.back(), path});

  for (const Visibility visibility : {Visibility{}, Visibility{.window = 5}, Visibility{.window = 37},
                                      Visibility{.window = 150}, Visibility{.causal = false}}) {
    for (const auto& [rate, width, cap] :
         {std::tuple{0.0, 22, 0.0}, {0.2, 22, 0.0}, {0.0, 64, 0.0}, {0.2, 136, 0.0}, {0.0, 24, 3.0}}) {
      const AttentionInputs inputs{at::randn({937, 6, width}) * 2,
                                   at::randn({937, 2, width}),
                                   at::randn({937, 2, width}),
                                   spans,
                                   {1.4 / std::sqrt(width), visibility, Dropout::at("attention", rate), cap},
                                   rate > 0 ? at::randint(int64_t{1} << 32, {937}, at::kLong) : Tensor()};
      const Attended actual = fast.attend(inputs);
      const Attended expected = plain.attend(inputs);
      EXPECT_TRUE(close(actual.out_THK, expected.out_THK));
      EXPECT_TRUE(close(actual.log_sums, expected.log_sums));

      const Tensor grad = at::randn_like(inputs.q_THK);
      const AttentionGradients fast_grads = fast.attend_backward(grad, inputs, actual);
      const AttentionGradients plain_grads = plain.attend_backward(grad, inputs, expected);
      EXPECT_TRUE(close(fast_grads.q_THK, plain_grads.q_THK));
      EXPECT_TRUE(close(fast_grads.k_LGK, plain_grads.k_LGK));
      EXPECT_TRUE(close(fast_grads.v_LGK, plain_grads.v_LGK));
    }
  }
}

TEST_P(Twins, LoneQueriesOverPagesHaveTheSameBitsInAnyBatch) {
  constexpr int64_t sequences = 13;
  constexpr int64_t cached = 2000;
  std::vector<AttentionSpan> spans;
  for (int64_t i = 0; i < sequences; ++i) {
    const int64_t stem = pick({1, 16, 45});
    const int64_t own = pick({1, 7, 32, 83});
    spans.push_back({{i, 1, stem + own - 1}, {{1900, stem, 0}, {100 * i, own, stem}}});
  }
  for (const auto& [visibility, width] : {std::pair{Visibility{}, 64}, {Visibility{.window = 37}, 22}, {{}, 136}}) {
    const AttentionInputs inputs{at::randn({sequences, 6, width}),
                                 at::randn({cached, 2, width}),
                                 at::randn({cached, 2, width}),
                                 spans,
                                 {0.2, visibility, {}, width == 136 ? 3.0 : 0.0}};
    const Attended actual = fast.attend(inputs);
    const Attended expected = plain.attend(inputs);
    EXPECT_TRUE(close(actual.out_THK, expected.out_THK));
    EXPECT_TRUE(close(actual.log_sums, expected.log_sums));

    // By itself, and beside a prompt.
    for (const int64_t beside : {0, 3}) {
      AttentionInputs other = inputs;
      other.q_THK = inputs.q_THK.narrow(0, 0, 1 + beside);
      const std::vector<AttentionSpan> both = {spans[0], {{1, beside, 0}, {{1800, beside, 0}}}};
      other.spans = std::span(both).first(beside > 0 ? 2 : 1);
      EXPECT_TRUE(fast.attend(other).out_THK[0].equal(actual.out_THK[0]));
    }
  }
}

TEST_P(Twins, ScoresOfLogitsAndTheirGradient) {
  const Tensor expected_logits = at::randn({13, 5003}) * 4 + 300;
  expected_logits[2][77] = expected_logits[2][4100] = 330;
  const Tensor actual_logits = expected_logits.clone();
  const Tensor targets = at::randint(5003, {13}, at::kLong);
  const Tensor grad = at::randn({13});
  const TokenScores actual = fast.score(actual_logits, targets, grad);
  const TokenScores expected = plain.score(expected_logits, targets, grad);
  EXPECT_TRUE(close(actual.log_probs_N, expected.log_probs_N, 1e-6));
  EXPECT_TRUE(close(actual.entropy_N, expected.entropy_N));
  EXPECT_TRUE(close(actual.mean_logits_N, expected.mean_logits_N));
  EXPECT_TRUE(close(actual.collisions_N, expected.collisions_N));
  EXPECT_TRUE(actual.top_tokens_N.equal(expected.top_tokens_N));
  EXPECT_TRUE(close(actual_logits, expected_logits));
}

TEST_P(Twins, DivergencesAndTheirGradientsAreThoseOfTheFormula) {
  for (const double beta : {0.0, 0.3, 1.0}) {
    // The first row has shares that underflow in both, and the second agrees with its teacher.
    const Tensor logits = at::randn({5, 2311}) * 3;
    const Tensor teacher = at::randn_like(logits) * 3;
    logits[0].mul_(6);
    teacher[0].mul_(6);
    teacher[1].copy_(logits[1] + 7);
    const Tensor grad = at::randn({5});

    const Tensor leaf = logits.to(at::kDouble).requires_grad_();
    const Tensor own = leaf.log_softmax(1);
    const Tensor taught = teacher.to(at::kDouble).log_softmax(1);
    const auto kl = [](const Tensor& a, const Tensor& b) { return (a.exp() * (a - b)).sum(1); };
    const Tensor mixed = ((1 - beta) * own.exp() + beta * taught.exp()).log();
    const Tensor expected = beta == 0   ? kl(taught, own)
                            : beta == 1 ? kl(own, taught)
                                        : beta * kl(taught, mixed) + (1 - beta) * kl(own, mixed);
    expected.backward(grad.to(at::kDouble));
    for (const Kernels* kernels : {&fast, &plain}) {
      const Tensor slopes = logits.clone();
      const auto [divergence, entropy] = kernels->diverge(slopes, teacher.clone(), beta, grad);
      EXPECT_TRUE(close(divergence, expected.to(at::kFloat))) << beta;
      EXPECT_LT(std::abs(divergence[1].item<float>()), 1e-5) << beta;
      EXPECT_TRUE(close(entropy, -(own.exp() * own).sum(1).to(at::kFloat))) << beta;
      EXPECT_TRUE(close(slopes, leaf.grad().to(at::kFloat))) << beta;
      EXPECT_TRUE(kernels->diverge(logits.clone(), teacher.clone(), beta, {}).divergence_N.equal(divergence)) << beta;
    }
  }
}

TEST_P(Twins, OneNaNAmongTheLogitsIsNotHidden) {
  const Tensor logits = at::randn({1, 101});
  logits[0][50] = NAN;
  EXPECT_TRUE(fast.score(logits, at::zeros({1}, at::kLong), {}).log_probs_N.isnan().item<bool>());
}

TEST_P(Twins, AdamWAndTheSumOfSquares) {
  const Tensor start = at::stack({at::randn({20011}), at::zeros({20011}), at::zeros({20011})});
  const Tensor actual = start.clone();
  const Tensor expected = start.clone();
  for (int64_t number = 1; number <= 4; ++number) {
    const Tensor gradient = at::randn({20011});
    const AdamWStep step{0.1, 0.8, 0.95, 1e-3, 0.2, number, 0.5};
    fast.adamw(actual[0], gradient, actual[1], actual[2], step);
    plain.adamw(expected[0], gradient, expected[1], expected[2], step);
  }
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(close(actual[i], expected[i], 1e-6)) << i;
  EXPECT_TRUE(close(fast.sum_of_squares(start), plain.sum_of_squares(start), 1e-6));
}

TEST(Kernels, EachInstructionSetHasItsOwnCode) {
  std::set<const void*> tables;
  const std::vector<int64_t> sets = instruction_sets();
  for (const int64_t set : sets) {
    hwy::SetSupportedTargetsForTest(set);
    tables.insert({&simd::rows(), &simd::matmul(), &simd::attention()});
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(tables.size(), 3 * sets.size());
}

TEST(Kernels, ParallelForIsNotSerial) {
  at::set_num_threads(2);
  std::array<std::thread::id, 2> threads;
  at::parallel_for(0, 2, 1, [&](int64_t begin, int64_t end) {
    std::fill(threads.begin() + begin, threads.begin() + end, std::this_thread::get_id());
  });
  EXPECT_NE(threads[0], threads[1]);
}

}  // namespace
}  // namespace burnish
