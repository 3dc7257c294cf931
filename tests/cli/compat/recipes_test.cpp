#include <numbers>

#include "cli/support/online_job.h"
#include "data/answers/style.h"
#include "text/jinja/unicode.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

struct Recipes : OnlineJobs {
  Words recipe(const Words& command, Json keys) {
    keys["model_name_or_path"] = golden_path("factory/model");
    keys.emplace("chat_template",
                 "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}\n{% endfor %}"
                 "{% if add_generation_prompt %}assistant: {% endif %}");
    return command + Words{folder.write("recipe.yaml", keys.dump(0)), "--output_dir", folder / "out"};
  }

  Path numbered(const std::string& name, const std::string& column, int count) {
    std::string lines;
    for (int i = 0; i < count; ++i) lines += to_line({{column, name + std::to_string(i)}, {"solution", i}}) + "\n";
    return folder.write(name + ".jsonl", lines);
  }
};

TEST_F(Recipes, AMixturesWeightIsAShareOfItsOwnSet) {
  const auto mixture = [&](double weight) {
    const Json sets = {{{"id", numbered("a", "text", 10)}, {"columns", {"text"}}, {"config", "default"}},
                       {{"id", numbered("b", "text", 21)}, {"split", "train"}, {"weight", weight}}};
    return recipe(
               {
                   "inspect",
                   "sft",
               },
               {{"dataset_mixture", {{"datasets", sets}, {"test_split_size", 2}, {"seed", 1}}},
                {"group_by_length", true},
                {"streaming", true}}) +
           Words{"--json"};
  };
  EXPECT_EQ(run_ok(mixture(0.5)).lines().size(), 10 + 10 - 2);
  EXPECT_EQ(run_ok(mixture(0)).lines().size(), 10 - 2);
  EXPECT_TRUE(failed(run(mixture(2)), 2, {"recipe.yaml:", "set 2 of dataset_mixture", "num_samples"}));
}

TEST_F(Recipes, OpenR1sPromptsAndRewards) {
  Json keys = {{"dataset_name", numbered("q", "problem", 2)},
               {"dataset_prompt_column", "problem"},
               {"system_prompt", "Think."},
               {"reward_funcs", {"accuracy", "format", "tag_count", "code_format", "cosine", "repetition_penalty"}},
               {"cosine_max_len", 20},
               {"num_generations", 4},
               {"max_completion_length", 9},
               {"max_steps", 1},
               {"log_completions", true}};
  run_ok(recipe({"grpo"}, keys));
  EXPECT_THAT(read_file(folder / "out/chat_template.jinja"), HasSubstr("{{ m.role }}"));
  const std::vector<Json> lines = completions(folder / "out");
  ASSERT_EQ(lines.size(), 8);
  for (const Json& line : lines) {
    const Json& rewards = line["rewards"];
    const auto length = static_cast<double>(jinja::unicode::length(line["completion"].get<std::string>()));
    const double wave = (1 + std::cos(std::numbers::pi * length / 20)) / 2;
    EXPECT_NEAR(rewards["cosine"].get<double>(), (rewards["accuracy"] == 1 ? 0.5 : -0.5) + 0.5 * wave, 1e-9);
    EXPECT_EQ(rewards["format"], 0);
  }
  EXPECT_THAT(run_ok(recipe({"inspect", "grpo"}, keys)).out, ::testing::ContainsRegex("system: Think.*user: q0"));

  keys["reward_funcs"] = {"length"};
  EXPECT_TRUE(failed(run(recipe({"plan", "grpo"}, keys)), 2, {"open-r1's reward length", "cosine"}));
}

TEST(Style, TagsCountOnlyOnce) {
  EXPECT_EQ(answers::tag_share("<think>\na\n</think>\n<answer>\nb\n</answer>"), 1);
  EXPECT_EQ(answers::tag_share("<think>\n<think>\na\n</think>\nb"), 0.25);
  EXPECT_EQ(answers::tag_share("<think>a</think><answer>b</answer>"), 0);
}

TEST(Style, ThreeStepsAreEnough) {
  EXPECT_DOUBLE_EQ(answers::step_share("1. Add.\n2. Done."), 1.0 / 3);
  EXPECT_DOUBLE_EQ(answers::step_share("First, add.\n- so"), 2.0 / 3);
  EXPECT_EQ(answers::step_share("Step 1: a Step 2: b Next, c Finally, d"), 1);
}

TEST(Style, RepeatsAreRunsOfWordsInAnyCase) {
  EXPECT_DOUBLE_EQ(answers::repeated_share(" Été a\u00a0b\n\nété A b", 3), 0.25);
  EXPECT_DOUBLE_EQ(answers::repeated_share("a a a a ", 2), 2.0 / 3);
  EXPECT_EQ(answers::repeated_share("a a", 3), 0);
}

struct TokenRows : SftJobs {
  Outcome inspect(const Json& row) {
    return run({"inspect", "sft", golden_path("factory/model"), "--dataset_name",
                folder.write("ids.jsonl", to_line(row)), "--json"});
  }
};

TEST_F(TokenRows, MasksAreJoinedAndIdsBesideATextAreNotTrusted) {
  const Json masked = {
      {"input_ids", {1, 2, 3, 4}}, {"completion_mask", {0, 0, 1, 1}}, {"assistant_masks", {0, 1, 1, 0}}};
  EXPECT_EQ(inspect(masked).lines().at(0)["loss_mask"], Json({0, 0, 1, 0}));
  EXPECT_EQ(inspect({{"input_ids", {1, 2}}, {"text", "abc"}}).lines().at(0)["input_ids"].size(), 5);
  EXPECT_EQ(inspect({{"input_ids", {1, 2}}, {"labels", {1, 2}}, {"text", "abc"}}).lines().at(0)["input_ids"].size(), 2);
}

TEST_F(TokenRows, ThoseThatWouldMistrainAreRefused) {
  EXPECT_TRUE(
      failed(inspect({{"input_ids", {1, 2, 3}}, {"labels", {2, 3, -100}}}), 2, {"ids.jsonl:1", "Do not shift"}));
  EXPECT_TRUE(failed(inspect({{"input_ids", {1, 2, 3}}, {"labels", {1, 2}}}), 2, {"2 numbers", "3 tokens"}));
  EXPECT_TRUE(failed(inspect({{"input_ids", {1, 265}}}), 2, {"265", "tokenizer"}));
  EXPECT_TRUE(failed(inspect({{"input_ids", {1, 2.5}}}), 2, {"whole numbers"}));
  EXPECT_TRUE(failed(inspect({{"input_ids", {1, 2, 3}}, {"position_ids", {0, 1, 0}}}), 2, {"packed"}));
}

TEST_F(SftJobs, ASuggestionIsReallyNear) {
  EXPECT_THAT(attempt({"--peft_config", "x"}).err, ::testing::Not(HasSubstr("Did you mean")));
  EXPECT_THAT(attempt({"--gradient_acumulation_step", "1"}).err,
              HasSubstr("Did you mean gradient_accumulation_steps?"));
}

}  // namespace
}  // namespace burnish::testing
