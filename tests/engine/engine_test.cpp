#include "engine/engine.h"

#include <set>

#include "engine/tiny_policy.h"
#include "engine/walk.h"

namespace burnish {
namespace {

using testing::close;
using testing::random_example;
using testing::TinyPolicy;
using Recompute = EngineOptions::Recompute;

/// Lends copies, as sharding and offload do, and ruins them afterwards. A graph that kept one would compute NaN.
class Poisoning final : public Placement {
 public:
  struct Counts {
    int64_t out = 0;
    int64_t most_out = 0;
    int64_t still_held = 0;
  };

  explicit Poisoning(Counts& counts) : counts_(counts) {}

  Loan lend(const Loan& stored) override {
    counts_.most_out = std::max(counts_.most_out, ++counts_.out);
    return {stored.value.map([](const Tensor& x) { return x.clone(); }),
            stored.gradient.defined() ? stored.gradient.clone() : Tensor()};
  }

  void take_back(const Loan& stored, const Loan& lent) override {
    --counts_.out;
    if (stored.gradient.defined()) stored.gradient.copy_(lent.gradient);
    const auto ruin = [&](const Tensor& x) {
      counts_.still_held += x.use_count() > 1 || x.storage().use_count() > 1 ? 1 : 0;
      return x.fill_(x.is_floating_point() ? NAN : 0);
    };
    std::ignore = lent.value.map(ruin);
    if (lent.gradient.defined()) ruin(lent.gradient);
  }

 private:
  Counts& counts_;
};

const std::vector<Example> examples = {random_example(1, 12, 1), random_example(2, 31, 9), random_example(3, 97, 80)};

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

TEST_P(EachFamily, NoGraphHoldsAWeight) {
  std::vector<RuntimeOptions> runtimes = {{}, {.plain = true}};
  if (with_adapter) runtimes.push_back({.quantization = {.four_bits = true, .nested = true}});
  for (const RuntimeOptions& runtime : runtimes) {
    const Tensor expected =
        TinyPolicy(family, with_adapter, std::make_unique<Placement>(), runtime).gradients(examples);
    Poisoning::Counts counts;
    TinyPolicy poisoned(family, with_adapter, std::make_unique<Poisoning>(counts), runtime);
    for (const Recompute recompute : {Recompute::never, Recompute::always}) {
      EXPECT_TRUE(poisoned.gradients(examples, {.recompute = recompute}).equal(expected));
    }
    EXPECT_EQ(counts.still_held, 0);
    EXPECT_EQ(counts.out, 0);
    EXPECT_EQ(counts.most_out, poisoned.policy.model().blocks[1]->weights.size()) << "one block is leased at a time";
  }
}

TEST_P(EachFamily, ASharedPrefixGivesWhatSeparateRowsGive) {
  const std::vector<TokenId> prefix = random_example(4, 95, 0).tokens;
  const std::array branches = {random_example(5, 9, 0).tokens, random_example(6, 14, 0).tokens};
  const auto run = [&](bool shared) {
    LayoutBuilder builder;
    std::optional<size_t> first;
    for (const auto& branch : branches) {
      if (!first || !shared) first = builder.add({.tokens = prefix});
      builder.score(*first, std::ssize(prefix) - 1, branch[0]);
      const size_t segment = builder.add({.tokens = branch, .prefix = first});
      for (int64_t i = 1; i < std::ssize(branch); ++i) builder.score(segment, i - 1, branch[i]);
    }
    walk_forward_backward(tiny.policy.model(), tiny.policy.store(),
                          {.kernels = cpu_kernels(), .layout = builder.build()}, 0,
                          [](const Activations& output) { return -output[0].mean(); });
    return tiny.take_gradients();
  };
  std::vector<Example> rows;
  for (const auto& branch : branches) {
    Example& row = rows.emplace_back(Example{.tokens = prefix, .is_target = std::vector<uint8_t>(prefix.size())});
    row.tokens.insert(row.tokens.end(), branch.begin(), branch.end());
    row.is_target.resize(row.tokens.size(), 1);
  }
  const Tensor expected = tiny.gradients(rows);
  EXPECT_TRUE(close(run(false), expected));
  EXPECT_TRUE(close(run(true), expected));
}

TEST(Engine, RowsWithOneAndNineTargetsGiveOneGradientHoweverTheyAreCut) {
  TinyPolicy tiny("llama2");
  const Tensor together = tiny.gradients({examples[0], examples[1]});
  EXPECT_TRUE(close(tiny.gradients({examples[0], examples[1]}, {.micro_batch_tokens = 1}), together));
  // Each target has the same weight, so the rows' own means count 1 to 9.
  EXPECT_TRUE(close(0.1 * tiny.gradients({examples[0]}) + 0.9 * tiny.gradients({examples[1]}), together));
}

TEST(Engine, ChangingOnePackedRowLeavesTheOthersLogProbsAlone) {
  TinyPolicy tiny("qwen3");
  const auto log_probs_after = [&](const Example& first) {
    const std::array<const Example*, 2> rows = {&first, &examples[1]};
    const Pass pass{.kernels = cpu_kernels(), .layout = lay_out(rows, std::array<size_t, 2>{0, 1}, std::nullopt)};
    return walk_forward(tiny.policy.model(), tiny.policy.store(), pass)[0].slice(0, -9);
  };
  EXPECT_TRUE(log_probs_after(examples[0]).equal(log_probs_after(examples[2])));
}

TEST(Engine, RecomputesAsFewBlocksAsMemoryAllows) {
  TinyPolicy tiny("llama3");
  const Tensor expected = tiny.gradients(examples);
  std::set<size_t> counts;
  size_t before = tiny.policy.model().blocks.size();
  for (int64_t free_bytes = 0; free_bytes < 1'000'000; free_bytes += 50'000) {
    const size_t recomputed = Engine(tiny.policy, {}, free_bytes).recomputed_blocks(137);
    EXPECT_LE(recomputed, std::exchange(before, recomputed));
    if (counts.insert(recomputed).second) EXPECT_TRUE(tiny.gradients(examples, {}, free_bytes).equal(expected));
  }
  EXPECT_THAT(counts, ::testing::IsSupersetOf({0, 2, 4}));
}

TEST(Engine, AGradientThatIsNotFiniteChangesNoWeight) {
  TinyPolicy tiny("gpt2");
  const Tensor expected = tiny.gradients(examples);
  const Objective broken{.loss = [](const TokenScores& scores, const Tensor&, StepCounts) {
    return Loss{.value = (scores.log_probs_N * NAN).sum()};
  }};
  Engine engine(tiny.policy, {}, 1 << 30);
  engine.forward_backward(std::array{examples.data()}, broken, RandomKey(0));
  EXPECT_TRUE(std::isnan(engine.step(0.1, 1)));
  EXPECT_TRUE(tiny.gradients(examples).equal(expected));
}

TEST(MicroBatches, HoldEachExampleOnceWithinTheBudget) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    const RandomKey key(seed);
    std::vector<Example> rows;
    for (uint64_t i = 0; i <= key.bits(999) % 40; ++i)
      rows.push_back(random_example(i, 2 + static_cast<int64_t>(key.bits(i) % 130), 1));
    std::vector<const Example*> pointers(rows.size());
    std::ranges::transform(rows, pointers.begin(), [](const Example& row) { return &row; });

    std::vector<int> times(rows.size());
    for (const auto& batch : cut_micro_batches(pointers, 100)) {
      ASSERT_FALSE(batch.empty());
      EXPECT_TRUE(batch.size() == 1 || lay_out(pointers, batch, std::nullopt).tokens_T.size(0) <= 100);
      for (const size_t index : batch) ++times[index];
    }
    EXPECT_THAT(times, ::testing::Each(1));
  }
}

}  // namespace
}  // namespace burnish
