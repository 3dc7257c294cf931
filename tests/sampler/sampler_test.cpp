#include "engine/micro_batches.h"
#include "engine/tiny_policy.h"
#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/gpu/kernels.h"
#include "sampler/rollouts.h"

namespace burnish {
namespace {

using testing::prompts_for;
using testing::TinyPolicy;

/// Pearson's statistic, for counts that should follow these weights. A token of weight 0 must never be drawn.
double chi_square(const Tensor& counts, const Tensor& weights) {
  const Tensor expected = weights / weights.sum() * counts.sum();
  return ((counts - expected).square() / expected).nan_to_num(0.0, 1e9).sum().item<double>();
}

/// By the plain formula and by a GPU's kernel, which must agree.
TokenId drawn(const Tensor& logits_V, const Sampling& sampling, RandomKey key, std::span<const TokenId> prompt = {}) {
  const PendingDraw row{key, prompt};
  const auto by = [&](const Kernels& kernels) {
    return choose_tokens(kernels, logits_V.unsqueeze(0), sampling, {&row, 1})[0].token;
  };
  const TokenId token = by(plain_kernels());
  EXPECT_EQ(by(*gpu::kernels_for(gpu::host_backend())), token);
  return token;
}

TEST(Sampling, DrawsFollowTheSoftmaxOfWhatIsKept) {
  const Tensor probabilities = at::tensor({0.1F, 0.5F, 0.15F, 0.25F});
  const auto expect = [&](const Sampling& sampling, const Tensor& weights) {
    const std::vector<TokenId> prompt = {1};
    Tensor counts = at::zeros({4});
    for (int i = 0; i < 4000; ++i) counts[drawn(probabilities.log(), sampling, RandomKey(i), prompt)] += 1;
    // With three degrees of freedom, chance passes this once in a thousand.
    EXPECT_LT(chi_square(counts, weights), 16.3) << counts;
  };
  expect({.temperature = 1}, probabilities);
  expect({.temperature = 0.5}, probabilities.square());
  for (const double cold : {0.0, 1e-300}) expect({.temperature = cold}, at::tensor({0.0F, 1.0F, 0.0F, 0.0F}));
  expect({.temperature = 1, .top_k = 3}, at::tensor({0.0F, 0.5F, 0.15F, 0.25F}));
  expect({.temperature = 1, .top_p = 0.6}, at::tensor({0.0F, 0.5F, 0.0F, 0.25F}));
  expect({.temperature = 1, .top_k = 2, .top_p = 0.6}, at::tensor({0.0F, 1.0F, 0.0F, 0.0F}));
  expect({.temperature = 1, .min_p = 0.25}, at::tensor({0.0F, 0.5F, 0.15F, 0.25F}));
  expect({.temperature = 1, .repetition_penalty = 2}, at::tensor({0.1F, 0.25F, 0.15F, 0.25F}));
  expect({.min_new_tokens = 1, .temperature = 1, .top_k = 2, .stop_tokens = {1}},
         at::tensor({0.0F, 0.0F, 0.15F, 0.25F}));
}

TEST(Sampling, RoundingInTheLogitsChangesNoDraw) {
  at::manual_seed(0);
  const Tensor logits = at::randn({50'000});
  const Tensor rounded = logits + 1e-5 * at::randn_like(logits);
  for (int i = 0; i < 200; ++i) {
    EXPECT_EQ(drawn(logits, {.temperature = 1}, RandomKey(i)), drawn(rounded, {.temperature = 1}, RandomKey(i)));
  }
}

TEST(Sampling, RefusesLogitsThatAreNotFinite) {
  const PendingDraw row{RandomKey(0)};
  const auto on_gpu = gpu::kernels_for(gpu::host_backend());
  for (const Kernels* kernels : {&plain_kernels(), on_gpu.get()}) {
    for (const float bad : {NAN, INFINITY}) {
      EXPECT_THAT([&] { choose_tokens(*kernels, at::tensor({1.0F, bad, 0.0F}).unsqueeze(0), {}, {&row, 1}); },
                  ::testing::ThrowsMessage<Error>(::testing::HasSubstr("not finite")));
    }
  }
}

TEST(Sampler, AModelsFirstTokensFollowItsSoftmax) {
  TinyPolicy tiny("llama3");
  const std::vector<Example> prompts = prompts_for(tiny.policy, {5});
  std::vector<Example> each(53, prompts[0]);
  for (TokenId token = 0; token < 53; ++token) {
    each[token].tokens.push_back(token);
    each[token].is_target.push_back(1);
  }
  Engine engine(tiny.policy, {}, 1 << 30);
  const Tensor probabilities =
      engine.score({.examples = pointers_to(each), .temperature = 1.5, .by_prompt = true})[Score::log_prob].exp();
  Tensor counts = at::zeros_like(probabilities);
  for (const Completion& drawn : complete(tiny.policy, pointers_to(prompts), {.max_new_tokens = 1, .temperature = 1.5},
                                          RandomKey(1), {.samples = 20'000})) {
    counts[drawn.tokens[0]] += 1;
  }
  // The same chance, for 52 degrees of freedom.
  EXPECT_LT(chi_square(counts, probabilities), 89.3);
}

class SampledFamily : public ::testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Sampler, SampledFamily,
                         ::testing::Values("llama2", "llama3", "mistral", "qwen2", "qwen3", "gpt2", "mixtral",
                                           "qwen3_moe", "bart", "gemma2", "phi3", "ministral3", "qwen3_5", "lfm2",
                                           "gemma4", "deepseek_v3", "gpt_oss", "glm4_moe_lite"),
                         [](const auto& test) { return test.param; });

TEST_P(SampledFamily, HasTheTrainersLogProbs) {
  const std::vector<RuntimeOptions> runtimes = {
      {}, {.bf16 = true}, {.quantization = {.four_bits = true}}, {.device_name = "sim"}};
  for (const RuntimeOptions& runtime : runtimes) {
    TinyPolicy tiny(GetParam(), true, runtime);
    Engine engine(tiny.policy, {.micro_batch_tokens = 200}, 1 << 30);
    const std::vector<Example> prompts = prompts_for(tiny.policy, {1, 70, 9});
    const Sampling sampling{.max_new_tokens = 70,
                            .min_new_tokens = 3,
                            .max_length = tiny.policy.config().short_context(),
                            .temperature = 0.6,
                            .top_k = 40,
                            .stop_tokens = {7}};
    std::vector<Example> rollouts;
    std::vector<float> sampled;
    for (const Completion& drawn : complete(tiny.policy, pointers_to(prompts), sampling, RandomKey(1),
                                            {.samples = 3, .limits = {.pass_tokens = 200}})) {
      Example& rollout = rollouts.emplace_back(prompts[rollouts.size() / 3]);
      rollout.tokens.insert(rollout.tokens.end(), drawn.tokens.begin(), drawn.tokens.end());
      rollout.is_target.resize(rollout.tokens.size(), 1);
      sampled.insert(sampled.end(), drawn.log_probs.begin(), drawn.log_probs.end());
    }
    const Tensor trained =
        engine.score({.examples = pointers_to(rollouts), .temperature = 0.6, .by_prompt = true})[Score::log_prob];
    EXPECT_LT((trained - at::tensor(sampled)).abs().max().item<double>(), 1e-4);
  }
}

TEST_P(SampledFamily, GoesOnFromAKeptCacheAsFromItsStart) {
  for (const RuntimeOptions& runtime : {RuntimeOptions(), {.device_name = "sim"}}) {
    TinyPolicy tiny(GetParam(), true, runtime);
    const bool can_keep = !tiny.policy.config().short_context();
    const Sampling sampling{.max_new_tokens = 9, .temperature = 1, .has_turns = true};
    Sampler sampler(tiny.policy, 128, 1, sampling, {});
    Example prompt = prompts_for(tiny.policy, {70})[0];
    const auto key = [](int turn) { return RandomKey(turn).with(0).with(0); };
    const Sampler::Ticket ticket = sampler.submit(prompt, sampling, key(0));
    // The second prompt is what the cache has and one more token, and the last changes an earlier one.
    for (int turn = 0; turn < 4; ++turn) {
      const Completion expected =
          complete(tiny.policy, std::array{&std::as_const(prompt)}, sampling, RandomKey(turn))[0];
      const int64_t before = sampler.tokens_run();
      if (turn > 0) sampler.resume(ticket, prompt.tokens, 9, key(turn));
      sampler.step();
      const Completion& actual = sampler[ticket].completion;
      ASSERT_EQ(actual.tokens, expected.tokens) << turn;
      EXPECT_TRUE(testing::close(at::tensor(actual.log_probs), at::tensor(expected.log_probs), 1e-4)) << turn;
      if (can_keep && (turn == 1 || turn == 2)) EXPECT_EQ(sampler.tokens_run() - before, turn == 1 ? 9 : 12);
      prompt.tokens.insert(prompt.tokens.end(), actual.tokens.begin(), actual.tokens.end());
      if (turn > 0) prompt.tokens.insert(prompt.tokens.end(), {5, 6, 7});
      if (turn == 2) prompt.tokens[prompt.tokens.size() - 6] = 52 - prompt.tokens[prompt.tokens.size() - 6];
    }
  }
}

TEST_P(SampledFamily, GivesTheSameBitsAloneAsAmongOthersThatShareItsStart) {
  for (const DType dtype : {at::kFloat, at::kBFloat16}) {
    TinyPolicy tiny(GetParam(), true, {.named_matmul_dtype = dtype});
    const Sampling sampling{.max_new_tokens = 5, .temperature = 1};
    std::vector<Example> prompts(6, prompts_for(tiny.policy, {200})[0]);
    // After the pages that they share, these have none, one and several tokens before their last.
    for (size_t i = 0; const size_t length : {200, 129, 130, 131, 66, 3})
      (prompts[i].side_input.empty() ? prompts[i].tokens : prompts[i].side_input.tokens).resize(length), ++i;
    const auto log_probs = [&](std::span<const Example> some, int64_t pass_tokens) {
      Sampler sampler(tiny.policy, 256, 8, sampling,
                      {.limits = {.pass_tokens = pass_tokens}, .is_batch_invariant = true});
      for (const Example& prompt : some) {
        sampler.submit(prompt, sampling, RandomKey(1));
        sampler.step(1);
      }
      sampler.step();
      std::vector<std::vector<float>> all(some.size());
      for (size_t ticket = 0; ticket < some.size(); ++ticket) all[ticket] = sampler[ticket].completion.log_probs;
      return all;
    };
    const auto together = log_probs(prompts, 1024);
    for (size_t i = 0; i < prompts.size(); ++i)
      EXPECT_EQ(log_probs({&prompts[i], 1}, 1024)[0], together[i]) << i << dtype;
  }
}

TEST(Sampler, APromptTakesOverThePagesOfAnEarlierOne) {
  TinyPolicy tiny("llama3");
  const Sampling sampling{.max_new_tokens = 1};
  Sampler sampler(tiny.policy, 256, 2, sampling, {});
  Example prompt = prompts_for(tiny.policy, {200})[0];
  for (const int64_t expected : {200, 200 + 72}) {
    const Sampler::Ticket ticket = sampler.submit(prompt, sampling, RandomKey(0));
    sampler.step();
    sampler.cancel(ticket);
    EXPECT_EQ(sampler.tokens_run(), expected);
    prompt.tokens[150] = 52 - prompt.tokens[150];
  }
}

TEST(Sampler, RanksAPromptAsTheTrainerScoresIt) {
  TinyPolicy tiny("llama3");
  Example prompt = prompts_for(tiny.policy, {150})[0];
  const Completion drawn = complete(tiny.policy, std::array{&std::as_const(prompt)},
                                    {.max_new_tokens = 2, .top_log_probs = 2, .ranks_prompt = true}, RandomKey(0))[0];
  std::ranges::fill(std::span(prompt.is_target).subspan(1), 1);
  const Tensor expected = Engine(tiny.policy, {}, 1 << 30).score({std::array{&std::as_const(prompt)}})[Score::log_prob];
  ASSERT_EQ(drawn.prompt_rankings.size(), 149 * 3);
  for (int64_t i = 0; i < 149; ++i)
    EXPECT_NEAR(drawn.prompt_rankings[3 * i].log_prob, expected[i].item<double>(), 1e-4);
  EXPECT_EQ(drawn.rankings.at(4).token, drawn.tokens[1]);
  EXPECT_GT(drawn.rankings.at(4).log_prob, drawn.rankings.at(5).log_prob);
}

TEST_P(SampledFamily, InBf16HasNearlyTheLogProbsOfFp32) {
  const auto first_log_probs = [&](DType dtype) {
    TinyPolicy tiny(GetParam(), true, {.named_matmul_dtype = dtype});
    const std::vector<Example> prompts = prompts_for(tiny.policy, std::vector<int64_t>(9, 70));
    std::vector<float> all;
    for (const Completion& drawn : complete(tiny.policy, pointers_to(prompts), {.max_new_tokens = 2}, RandomKey(1)))
      all.insert(all.end(), drawn.log_probs.begin(), drawn.log_probs.end());
    return at::tensor(all);
  };
  // The median, since a near-tie may give another token or expert.
  const auto error = (first_log_probs(at::kBFloat16) - first_log_probs(at::kFloat)).abs().median().item<double>();
  EXPECT_GT(error, 0);
  EXPECT_LT(error, 0.05);
}

TEST_P(SampledFamily, DrawsTheSameHoweverLittleRoomThereIs) {
  TinyPolicy tiny(GetParam());
  const std::vector<Example> prompts = prompts_for(tiny.policy, {3, 130, 1, 64, 65});
  const auto tokens = [&](int64_t most_running, std::optional<int64_t> cache_bytes, int64_t pass_tokens) {
    const Sampling sampling{.max_new_tokens = 140,
                            .min_new_tokens = 60,
                            .temperature = 1,
                            .stop_tokens = {7},
                            .most_running = most_running,
                            .cache_bytes = cache_bytes};
    std::vector<std::vector<TokenId>> all;
    for (const Completion& drawn : complete(tiny.policy, pointers_to(prompts), sampling, RandomKey(1),
                                            {.samples = 2, .limits = {.pass_tokens = pass_tokens}})) {
      EXPECT_EQ(drawn.ended, drawn.tokens.back() == 7);
      EXPECT_TRUE(drawn.tokens.size() > 60 && (drawn.ended || drawn.tokens.size() == 140));
      all.push_back(drawn.tokens);
    }
    return all;
  };
  const auto roomy = tokens(64, std::nullopt, 1024);
  EXPECT_NE(roomy[0], roomy[1]);
  EXPECT_EQ(tokens(3, std::nullopt, 1), roomy);
  EXPECT_EQ(tokens(64, 1, 1024), roomy);
}

TEST(Sampler, WithRoomHoldsNoSequenceBack) {
  TinyPolicy tiny("gpt2");
  const std::vector<Example> prompts = prompts_for(tiny.policy, {70, 9});
  // Within one page of the cache, and beyond it.
  for (const int64_t length : {5, 64, 65}) {
    const Sampling sampling{.max_new_tokens = length};
    Sampler sampler(tiny.policy, pointers_to(prompts), sampling, {.samples = 8});
    for (size_t i = 0; i < 16; ++i) sampler.submit(prompts[i / 8], sampling, RandomKey(i));
    for (int64_t round = 0; round < length; ++round) ASSERT_EQ(sampler.step(1).size(), 16) << length;
  }
}

TEST(Sampler, AWindowsCacheDoesNotGrowWithTheCompletion) {
  const auto cache_bytes = [](const std::string& family, int64_t length) {
    TinyPolicy tiny(family);
    const std::vector<Example> prompts = prompts_for(tiny.policy, {2000, 70});
    return SamplerMemory(tiny.policy.stage_cost(), pointers_to(prompts), 4, {.max_new_tokens = length}, std::nullopt,
                         {})
        .memory.device.kv_cache;
  };
  EXPECT_EQ(cache_bytes("mistral", 20'000), cache_bytes("mistral", 2'000));
  EXPECT_GT(cache_bytes("llama3", 20'000), 5 * cache_bytes("llama3", 2'000));
}

TEST(Sampler, StopsWhereLearnedPositionsEnd) {
  TinyPolicy tiny("gpt2");
  const std::vector<Example> prompts = prompts_for(tiny.policy, {318});
  EXPECT_EQ(complete(tiny.policy, pointers_to(prompts), {.max_new_tokens = 50}, RandomKey(1))[0].tokens.size(), 3);
}

TEST(Rollouts, ShareTheirPromptUntilAGroupGrowsTooLong) {
  std::vector<Example> rollouts;
  for (const uint64_t prompt : {1, 1, 1, 1, 2, 2}) rollouts.push_back(testing::random_example(prompt, 30, 20));
  EXPECT_THAT(group_by_prompt(pointers_to(rollouts), 1024, 1), ::testing::ElementsAre(4, 6));
  EXPECT_THAT(group_by_prompt(pointers_to(rollouts), 70, 1), ::testing::ElementsAre(3, 4, 6));
  EXPECT_THAT(group_by_prompt(pointers_to(rollouts), 1024, 3), ::testing::ElementsAre(2, 4, 6));
  rollouts[2].branches_off = true;
  EXPECT_THAT(group_by_prompt(pointers_to(rollouts), 1024, 1), ::testing::ElementsAre(1, 3, 4, 6));
}

}  // namespace
}  // namespace burnish
