#include "engine/sampler.h"

#include "engine/tiny_policy.h"

namespace burnish {
namespace {

/// How often each token is picked by draws spread evenly over [0, 1).
Tensor frequencies(const Tensor& logits, const Sampling& sampling) {
  constexpr int draws = 2000;
  Tensor counts = at::zeros_like(logits);
  for (int i = 0; i < draws; ++i) counts[choose_token(logits, sampling, (i + 0.5) / draws)] += 1.0 / draws;
  return counts;
}

TEST(Sampler, DrawsFollowTheSoftmaxOfWhatIsKept) {
  const Tensor probabilities = at::tensor({0.1F, 0.5F, 0.15F, 0.25F});
  const auto expect = [&](const Sampling& sampling, const Tensor& weights) {
    EXPECT_TRUE(testing::close(frequencies(probabilities.log(), sampling), weights / weights.sum(), 2e-3));
  };
  expect({.temperature = 1}, probabilities);
  expect({.temperature = 0.5}, probabilities.square());
  expect({.temperature = 0}, at::tensor({0.0F, 1.0F, 0.0F, 0.0F}));
  expect({.temperature = 1, .top_k = 3}, at::tensor({0.0F, 0.5F, 0.15F, 0.25F}));
  expect({.temperature = 1, .top_p = 0.6}, at::tensor({0.0F, 0.5F, 0.0F, 0.25F}));
}

std::vector<std::vector<TokenId>> completions(Policy& policy, const std::vector<std::vector<TokenId>>& prompts,
                                              const Sampling& sampling) {
  std::vector<std::vector<TokenId>> all;
  sample(policy, prompts, sampling, RandomKey(1), [&](size_t index, const std::vector<TokenId>& completion) {
    EXPECT_EQ(index, all.size());
    all.push_back(completion);
  });
  return all;
}

TEST(Sampler, ACompletionDoesNotDependOnTheOtherPrompts) {
  testing::TinyPolicy tiny("mistral");
  const Sampling sampling{.max_new_tokens = 20, .temperature = 1, .stop_tokens = {7, 8, 9}};
  std::vector<std::vector<TokenId>> prompts(40, {1, 2, 3});
  const auto first = completions(tiny.policy, prompts, sampling);
  ASSERT_EQ(first.size(), 40);
  EXPECT_NE(first[1], first[2]);

  prompts[0] = testing::random_example(0, 8190, 0).tokens;
  const auto second = completions(tiny.policy, prompts, sampling);
  for (size_t i = 1; i < first.size(); ++i) {
    EXPECT_EQ(first[i], second[i]) << i;
    EXPECT_TRUE(first[i].size() == 20 || sampling.without_stop(first[i]).size() + 1 == first[i].size());
  }
}

TEST(Sampler, StopsWhereLearnedPositionsEnd) {
  testing::TinyPolicy tiny("gpt2");
  EXPECT_EQ(completions(tiny.policy, {std::vector<TokenId>(318, 9)}, {.max_new_tokens = 50})[0].size(), 3);
}

}  // namespace
}  // namespace burnish
