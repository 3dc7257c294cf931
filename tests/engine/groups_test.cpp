// Examples that run together: a shared prefix, a loss across the step, and a second model beside the first.

#include <gmock/gmock.h>

#include "engine/tiny_policy.h"
#include "ops/kernels/sim/device.h"

namespace burnish {
namespace {

using testing::close;
using testing::random_example;
using testing::TinyPolicy;

/// A prompt of 40 tokens, longer than any sliding window here, and then targets.
Example answer(const std::vector<TokenId>& completion) {
  Example example = random_example(4, 40, 0);
  example.tokens.insert(example.tokens.end(), completion.begin(), completion.end());
  example.is_target.resize(example.tokens.size(), 1);
  return example;
}

/// Pairs that part at once, later, and never; one that starts the other; and one with nothing in common.
const std::vector<Example> pairs = {answer({5, 6, 7}),
                                    answer({8, 9, 10, 11, 12, 13, 14, 15, 16, 17}),
                                    answer({5, 6, 7, 8, 9}),
                                    answer({5, 6, 9, 8}),
                                    answer({5, 6}),
                                    answer({5, 6}),
                                    answer({5}),
                                    answer({5, 6, 7}),
                                    random_example(1, 9, 3),
                                    random_example(2, 2, 1)};

/// Each example has a slope of its own.
Objective uneven(Objective::Form form = Objective::Form::separable) {
  const auto loss = [](const Scores& scores, const StepCounts& step) {
    return (scores.sum(Score::log_prob) - scores.of_examples(at::arange(step.examples()))).square().sum() / 1000;
  };
  return {.loss = loss, .form = form};
}

/// Each row is then a micro-batch, and shares nothing.
Engine one_by_one(TinyPolicy& tiny) { return {tiny.policy, {.micro_batch_tokens = 1}, 1 << 30}; }

class Groups : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Engine, Groups,
                         ::testing::Values("llama2", "llama3", "mistral", "qwen2", "qwen3", "gpt2", "mixtral",
                                           "qwen3_moe", "gemma2", "ministral3", "qwen3_5", "qwen3_next", "lfm2",
                                           "gemma4", "deepseek_v3", "qwen3_5_moe", "qwen2_moe", "gemma4_moe", "gpt_oss",
                                           "glm4_moe", "glm4_moe_lite", "gemma3", "smollm3", "olmo2", "olmo3",
                                           "granite", "phi4"),
                         [](const auto& test) { return test.param; });

TEST_P(Groups, GiveWhatSeparateRowsGive) {
  for (const bool with_adapter : {false, true}) {
    TinyPolicy tiny(GetParam(), with_adapter);
    Engine engine(tiny.policy, {.micro_batch_tokens = 110}, 1 << 30);
    const Metrics apart = one_by_one(tiny).forward_backward({pointers_to(pairs)}, uneven(), RandomKey(0));
    const Tensor expected = tiny.take_gradients();
    const Metrics together = engine.forward_backward({pointers_to(pairs), 2}, uneven(), RandomKey(0));

    EXPECT_TRUE(close(tiny.take_gradients(), expected));
    EXPECT_EQ(apart.find("aux_loss").has_value(), tiny.policy.config().balance_weight > 0);
    for (const auto& [name, value] : apart) EXPECT_NEAR(together.find(name).value_or(0), value, 1e-6 * value) << name;
  }
}

TEST_P(Groups, ChangingOneRowChangesNoOther) {
  TinyPolicy tiny(GetParam(), true);
  const auto log_probs = [&](uint64_t seed) {
    const std::vector<Example> rows = {random_example(1, 33, 32), random_example(seed, 21, 20),
                                       random_example(3, 70, 69)};
    return Engine(tiny.policy, {}, 1 << 30).score({pointers_to(rows)})[Score::log_prob].split_with_sizes({32, 20, 69});
  };
  const std::vector<Tensor> before = log_probs(5);
  const std::vector<Tensor> after = log_probs(6);
  EXPECT_TRUE(close(after[0], before[0], 1e-6));
  EXPECT_FALSE(close(after[1], before[1]));
  EXPECT_TRUE(close(after[2], before[2], 1e-6));
}

TEST(Engine, UnderLongRopeARowDependsOnItsOwnLengthAlone) {
  TinyPolicy tiny("phi3");
  Engine engine(tiny.policy, {}, 1 << 30);
  const auto of_length = [](size_t length) { return answer(std::vector<TokenId>(length - 40, 9)); };
  // The original context is 100.
  const std::vector<Example> rows = {of_length(100), of_length(101), of_length(130),
                                     of_length(45),  of_length(120), of_length(110)};
  std::vector<Tensor> alone;
  alone.reserve(rows.size());
  for (const Example& row : rows) alone.push_back(engine.score({std::array{&row}})[Score::log_prob]);
  EXPECT_TRUE(close(engine.score({pointers_to(rows), 2})[Score::log_prob], at::cat(alone)));
  EXPECT_FALSE(close(alone[1].narrow(0, 0, 60), alone[0]));
}

/// Four turns of a chat. Each has a thought that the later ones lack, and only its own tokens as targets.
std::vector<Example> branches_of_a_chat() {
  std::vector<Example> branches;
  Example history = random_example(4, 12, 0);
  for (TokenId turn = 0; turn < 4; ++turn) {
    Example& branch = branches.emplace_back(history);
    branch.branches_off = turn > 0;
    branch.tokens.insert(branch.tokens.end(), {6, 7, 8 + turn, 20 + turn, 5});
    branch.is_target.resize(branch.tokens.size(), 1);
    // The question that it answers is trained too, and lies in a shared segment.
    branch.is_target[history.tokens.size() - 1] = 1;
    history.tokens.insert(history.tokens.end(), {20 + turn, 5, 30, 31 + turn});
    history.is_target.resize(history.tokens.size(), 0);
  }
  return branches;
}

TEST_P(Groups, OfAChatsBranchesGiveWhatSeparateRowsGive) {
  std::vector<Example> examples = branches_of_a_chat();
  examples.push_back(random_example(1, 9, 3));
  TinyPolicy tiny(GetParam(), true);
  Engine engine(tiny.policy, {}, 1 << 30);
  const std::vector<const Example*> pointers = pointers_to(examples);
  const Metrics apart = one_by_one(tiny).forward_backward({pointers}, uneven(), RandomKey(0));
  const Tensor expected = tiny.take_gradients();
  const Batch tree = Batch{pointers}.with_chats_grouped();
  const Metrics together = engine.forward_backward(tree, uneven(), RandomKey(0));

  EXPECT_TRUE(close(tiny.take_gradients(), expected));
  for (const auto& [name, value] : apart) EXPECT_NEAR(together.find(name).value_or(0), value, 1e-6 * value) << name;
  ASSERT_EQ(tree.groups(), 2);
  EXPECT_EQ(SegmentTree(tree, std::array<size_t, 1>{0}).lay_out().tokens_T.size(0), 12 + 3 * 4 + 4 * 4);
}

/// Rows under two system prompts that start alike, one that is no more than such a prompt, and one without any. Every
/// token is a target.
std::vector<Example> rows_with_system_prompts() {
  std::vector<Example> rows;
  for (const uint64_t kind : {1, 2, 1, 1, 2, 0}) {
    std::vector<TokenId>& tokens = rows.emplace_back(random_example(7, 20, 0)).tokens;
    for (const Example& part : {random_example(kind, 17, 0), random_example(10 + rows.size(), 3 + std::ssize(rows), 0)})
      tokens.insert(tokens.end(), part.tokens.begin(), part.tokens.end());
  }
  rows[2].tokens.resize(37);
  rows[5].tokens[3] = 52 - rows[5].tokens[3];
  for (Example& row : rows) {
    row.is_target.assign(row.tokens.size(), 1);
    row.is_target[0] = 0;
  }
  return rows;
}

TEST_P(Groups, ThatShareASystemPromptGiveWhatSeparateRowsGive) {
  const std::vector<Example> rows = rows_with_system_prompts();
  TinyPolicy tiny(GetParam(), true);
  const Metrics apart = one_by_one(tiny).forward_backward({pointers_to(rows)}, uneven());
  const Tensor expected = tiny.take_gradients();
  for (const size_t group_size : {1, 2}) {
    const Metrics together =
        Engine(tiny.policy, {}, 1 << 30).forward_backward({pointers_to(rows), group_size}, uneven());
    EXPECT_TRUE(close(tiny.take_gradients(), expected));
    for (const auto& [name, value] : apart) EXPECT_NEAR(together.find(name).value_or(0), value, 1e-6 * value) << name;
  }
}

TEST(Engine, ASystemPromptRunsOnceUnlessRowsHaveDropout) {
  const std::vector<Example> rows = rows_with_system_prompts();
  const std::vector<const Example*> pointers = pointers_to(rows);
  const std::array<size_t, 6> all = {0, 1, 2, 3, 4, 5};
  const double apart = SegmentTree({.examples = pointers, .extent = Extent::whole, .drops = true}, all).shape().tokens;
  EXPECT_EQ(apart, 41 + 42 + 37 + 44 + 45 + 46);
  // The row that ends with its prompt keeps a token of its own.
  EXPECT_EQ(SegmentTree({.examples = pointers, .extent = Extent::whole}, all).shape().tokens,
            apart - 4 * 20 - 2 * 16 - 17);
  const auto hands = deal({std::span(pointers).first(5)}, {}, {.max_tokens = 130});
  EXPECT_EQ(hands.at(0).size(), 1) << "a micro-batch counts the common start once";
}

TEST(Engine, APrefixRunsOnceAndNothingIsPadded) {
  const auto tokens = [](size_t group, Scored scored) {
    return SegmentTree({pointers_to(pairs), 2, scored}, std::array{group}).lay_out().tokens_T.size(0);
  };
  EXPECT_EQ(tokens(0, Scored::last_token), 40 + 3 + 10);
  EXPECT_EQ(tokens(0, Scored::targets), 40 + 2 + 9) << "a last token predicts nothing";
  EXPECT_EQ(tokens(1, Scored::last_token), 42 + 3 + 2);
  EXPECT_EQ(tokens(4, Scored::last_token), 9 + 2);
}

TEST(Engine, AJointLossHasItsOwnGradientAndSeesOnlyWholeSteps) {
  TinyPolicy tiny("qwen3");
  Engine engine(tiny.policy, {.micro_batch_tokens = 1}, 1 << 30);
  const Metrics expected = engine.forward_backward({pointers_to(pairs), 2}, uneven(), RandomKey(0));
  const Tensor gradient = tiny.take_gradients();

  Objective joint = uneven(Objective::Form::joint);
  joint.loss = [](const Scores& scores, const StepCounts& step) {
    EXPECT_EQ(scores.lengths_S().size(0), std::ssize(pairs));
    return uneven().loss(scores, step);
  };
  EXPECT_EQ(engine.forward_backward({pointers_to(pairs), 2}, joint, RandomKey(0)).find("loss"), expected.find("loss"));
  EXPECT_TRUE(close(tiny.take_gradients(), gradient));
}

TEST(Engine, AReferenceCostsOnlyWhatThePolicyTrains) {
  const RuntimeOptions runtime{.device_name = "sim"};
  for (const bool with_adapter : {true, false}) {
    TinyPolicy tiny("llama2", with_adapter, runtime);
    int64_t trained = 0;
    for (const Parameter& parameter : tiny.policy.model().parameters) {
      if (parameter.weight.trained()) trained += 4 * c10::multiply_integers(parameter.weight.spec().shape);
    }
    const int64_t before = sim::bytes_in_use();
    Policy reference(ModelSpec(TinyPolicy::files_of("llama2", with_adapter), nullptr), runtime, {}, RandomKey(0),
                     std::nullopt, &tiny.policy);
    EXPECT_THAT(sim::bytes_in_use() - before, ::testing::AllOf(::testing::Ge(trained / 2), ::testing::Le(trained)));

    const auto log_probs = [](Policy& model) {
      return Engine(model, {}, 0).score({pointers_to(pairs)})[Score::log_prob];
    };
    const Tensor at_the_start = log_probs(tiny.policy);
    Engine engine(tiny.policy, {}, 1 << 30);
    engine.forward_backward({pointers_to(pairs)}, uneven(), RandomKey(0));
    engine.step(0.1, 1);
    EXPECT_FALSE(close(log_probs(tiny.policy), at_the_start));
    EXPECT_TRUE(log_probs(reference).equal(at_the_start));
  }
}

}  // namespace
}  // namespace burnish
