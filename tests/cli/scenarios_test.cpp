// The recipes of examples/, word for word, on tiny models.

#include <sstream>

#include <fmt/format.h>

#include "cli/preference_job.h"

namespace burnish::testing {
namespace {

/// The arguments of the command in a recipe's README, with these words replaced. Its YAML files are beside it.
Words command_of(const Path& recipe, const std::map<std::string, std::string>& replacements) {
  const std::string text = read_file(recipe / "README.md");
  const size_t start = text.find("```\nburnish ") + 12;
  std::istringstream command(text.substr(start, text.find("```", start) - start));
  Words words;
  for (std::string word; command >> word;) {
    if (word == "\\") continue;
    words.push_back(replacements.contains(word) ? replacements.at(word)
                    : word.ends_with(".yaml")   ? (recipe / word).string()
                                                : word);
  }
  return words;
}

/// Eleven chats, one of them longer than the default max_length.
std::string chats() {
  std::string lines;
  for (int i = 0; i < 11; ++i) {
    const Json messages = {
        {{"role", "user"}, {"content", "count to " + std::to_string(i)}},
        {{"role", "assistant"}, {"content", std::string(i == 4 ? 1100 : 3 * i + 1, static_cast<char>('a' + i))}}};
    lines += Json({{"messages", messages}}).dump() + "\n";
  }
  return lines;
}

class MixtralQLora : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Scenario, MixtralQLora, ::testing::Values("cpu", "sim"),
                         [](const auto& test) { return test.param; });

TEST_P(MixtralQLora, EqualsOneRank) {
  const TempFolder folder;
  const Path recipe = source_path("examples/mixtral-qlora");
  const Path model = changed_model("mixtral", Json::object(), folder / "model");
  std::filesystem::copy(golden_path("models/tokenizer"), model);
  const Path rows = folder.write("chats.jsonl", chats());
  const auto job = [&](const std::string& config, const std::string& output) {
    return command_of(recipe,
                      {{"multi_gpu.yaml", recipe / config}, {"DIR", model}, {"CHATS", rows}, {"out", folder / output}});
  };
  EXPECT_TRUE(failed(run(job("multi_gpu.yaml", "refused")), 2, {"GPU", "--device"}));

  run_ok(job("multi_gpu.yaml", "one") + Words{"--device", "cpu", "--num_processes", "1", "--batch_size", "8"});
  const Words device = {"--device", GetParam()};
  const std::map<std::string, Words> forms = {
      {"replicated", job("multi_gpu.yaml", "replicated")},
      {"8-bit", job("multi_gpu.yaml", "8-bit") + Words{"--optim", "paged_adamw_8bit"}},
      {"sharded", job("fsdp.yaml", "sharded")}};
  for (const auto& [name, words] : forms) {
    const Outcome outcome = run_ok(words + device);
    EXPECT_THAT(outcome.err, ::testing::HasSubstr("Layout: 4 ranks on " + GetParam() +
                                                  (name == "sharded" ? ", ZeRO stage 3, weights on the host" : "")));
    // The files ask for bf16, so weights may differ by its last place. These adapters are too small for 8-bit state.
    EXPECT_TRUE(same_run(folder / name, folder / "one", 0x1p-7)) << name;
    EXPECT_NEAR(logged(folder / name).back()["loss"], logged(folder / "one").back()["loss"], 1e-4) << name;
  }
}

class PreferenceRecipes : public PreferenceJobs, public ::testing::WithParamInterface<std::string> {
 protected:
  /// Runs a recipe as it is written, but for `change`, and then on one rank with the same global batch.
  void expect_one_ranks_result(const std::string& name, const Path& start, const Words& change, int global_batch,
                               const std::string& layout) {
    const Path recipe = source_path("examples") / name;
    const Words job = command_of(recipe, {{"DIR", start}, {"PAIRS", rows}}) + change +
                      Words{"--overwrite_output_dir", "--output_dir"};

    EXPECT_THAT(run_ok(job + Words{folder / "many", "--device", GetParam()}).err, ::testing::HasSubstr(layout));
    run_ok(job + Words{folder / "one", "--device", "cpu", "--num_processes", "1", "--gradient_accumulation_steps", "1",
                       "--batch_size", std::to_string(global_batch)});
    // The files ask for 16 bits, so weights may differ by the last place of that.
    EXPECT_TRUE(same_weights(folder / "many", folder / "one", 0x1p-7)) << ::testing::PrintToString(change);
    for (const std::string key : {"loss", "grad_norm", "eval_loss"}) {
      const std::vector<Json> expected = logged(folder / "one", key);
      const std::vector<Json> actual = logged(folder / "many", key);
      ASSERT_EQ(actual.size(), expected.size());
      ASSERT_FALSE(expected.empty());
      for (size_t i = 0; i < actual.size(); ++i)
        EXPECT_NEAR(actual[i][key].get<double>() / expected[i][key].get<double>(), 1, 1e-3) << key;
    }
  }

  void SetUp() override { rows = folder.write("pairs.jsonl", random_pairs(41)); }
};
INSTANTIATE_TEST_SUITE_P(Scenario, PreferenceRecipes, ::testing::Values("cpu", "sim"),
                         [](const auto& test) { return test.param; });

TEST_P(PreferenceRecipes, QuantisedDpo) {
  const std::string layout = "Layout: 4 ranks on " + GetParam();
  expect_one_ranks_result("quantized-dpo", model("llama2"), {}, 32, layout);
  expect_one_ranks_result("quantized-dpo", adapter("llama2"), {"--load_in_4bit", "false", "--load_in_8bit"}, 32,
                          layout);
}

TEST_P(PreferenceRecipes, RewardModel) {
  const std::string layout = "Layout: 8 ranks on " + GetParam();
  for (const Words& change : {Words{}, Words{"--use_peft"}}) {
    expect_one_ranks_result("reward-model", model("llama2"), change, 32, layout);
  }
}

TEST_P(PreferenceRecipes, ShardedDpo) {
  const auto layout = [](int ranks) {
    return fmt::format("Layout: {} ranks on {}, ZeRO stage 3, weights on the host", ranks, GetParam());
  };
  expect_one_ranks_result("sharded-dpo", model("llama3"), {}, 16, layout(8));
  for (const Words& change : {Words{"--loss_type", "orpo"}, Words{"--loss_type", "simpo", "--dtype", "float16"}}) {
    expect_one_ranks_result("sharded-dpo", model("llama3"), change + Words{"--num_processes", "2"}, 4, layout(2));
  }
}

}  // namespace
}  // namespace burnish::testing
