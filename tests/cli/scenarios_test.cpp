// The recipes of examples/, word for word, on tiny models.

#include <sstream>

#include <fmt/format.h>

#include "cli/support/preference_job.h"
#include "io/formats/tensor_files.h"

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
    words.push_back(replacements.contains(word)                 ? replacements.at(word)
                    : word.ends_with(".yaml") || word == "data" ? (recipe / word).string()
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

TEST(Scenario, EachHasALayoutThatFitsAtItsRealSize) {
  if (!samples_folder()) GTEST_SKIP();
  const auto expect_fit = [](const std::string& recipe, const std::string& model, const Words& options) {
    const std::string path = *samples_folder() / "configs" / model;
    std::map<std::string, std::string> words = {{"DIR", path}};
    for (const std::string name : {"--model_name=", "--reward_model_name=", "--tokenizer_name="})
      words[name + "DIR"] = name + path;
    const Json plan = run_ok(Words{"plan"} + command_of(source_path("examples") / recipe, words) + options +
                             Words{"--max_steps", "100", "--json"})
                          .lines()
                          .at(0);
    EXPECT_EQ(plan["fits"], true) << recipe << plan;
    EXPECT_GT(plan["total_seconds"], 10) << recipe;
  };
  expect_fit("quantized-dpo", "Llama-2-7B", {"--gpu", "A10"});
  expect_fit("mixtral-qlora", "Mixtral-8x7B", {"--gpu", "A100-40GB"});
  expect_fit("ppo-ranks", "Llama-2-7B", {"--gpu", "A100-80GB", "--num_processes", "4"});
  expect_fit("reward-model", "Llama-2-7B", {"--gpu", "A100-40GB"});
  expect_fit("sharded-dpo", "Llama-3-8B", {"--gpu", "A100-40GB"});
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
    expect_one_ranks_result(command_of(recipe, {{"DIR", start}, {"PAIRS", rows}}) + change, global_batch, layout);
  }

  void expect_one_ranks_result(const Words& command, int global_batch, const std::string& layout) {
    const Words job = command + Words{"--overwrite_output_dir", "--output_dir"};
    EXPECT_THAT(run_ok(job + Words{folder / "many", "--device", GetParam()}).err, ::testing::HasSubstr(layout));
    run_ok(job + Words{folder / "one", "--device", "cpu", "--num_processes", "1", "--gradient_accumulation_steps", "1",
                       "--batch_size", std::to_string(global_batch)});
    // The files ask for 16 bits, so weights may differ by the last place of that.
    EXPECT_TRUE(same_weights(folder / "many", folder / "one", 0x1p-7)) << ::testing::PrintToString(command);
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
  const Path start = golden_path("factory/model");
  expect_one_ranks_result("sharded-dpo", start, {}, 16, layout(8));
  EXPECT_TRUE(exists(folder / "many/report.html"));
  expect_one_ranks_result("sharded-dpo", start, {"pref_loss=orpo", "num_processes=2"}, 4, layout(2));

  const Path recipe = source_path("examples/sharded-dpo");
  const Path own = folder.write("own.json", R"({"format_user": "<|im_start|>{{content}}<|im_end|>"})");
  Words flags = {"train",
                 "--config_file",
                 recipe / "../mixtral-qlora/fsdp.yaml",
                 "--model_name_or_path",
                 start,
                 "--dataset_dir",
                 recipe / "data",
                 "--template",
                 own};
  std::istringstream rest(
      "--stage dpo --do_train --finetuning_type full --dpo_beta 0.1 --pref_loss simpo --dataset pairs --split train "
      "--cutoff_len 128 --max_length 1024 --max_new_tokens 512 --use_fast_tokenizer --fp16 --overwrite_cache "
      "--per_device_train_batch_size 1 --gradient_accumulation_steps 2 --learning_rate 5e-6 --num_train_epochs 1.0 "
      "--val_size 0.1 --evaluation_strategy steps --eval_steps 500 --num_processes 2");
  for (std::string word; rest >> word;) flags.push_back(word);
  expect_one_ranks_result(flags, 4, layout(2));
}

class PpoRecipe : public PreferenceJobs, public ::testing::WithParamInterface<std::string> {
 protected:
  /// Runs the recipe as it is written, but for `change`, and then on one rank with the same global batch.
  void expect_one_ranks_result(const Path& start, const Words& change, int replicas, const std::string& layout) {
    const Path judge = train("reward", model("llama2"), "judge", {"--overwrite_output_dir"});
    const Path prompts = folder.write("prompts.jsonl", random_completions(11 * replicas));
    const Words job =
        command_of(source_path("examples/ppo-ranks"),
                   {{"--model_name=DIR", "--model_name=" + start.string()},
                    {"--tokenizer_name=DIR", "--tokenizer_name=" + start.string()},
                    {"--reward_model_name=DIR", "--reward_model_name=" + judge.string()},
                    {"PROMPTS", prompts}}) +
        change + Words{"--num_train_epochs", "1", "--logging_steps", "1", "--overwrite_output_dir", "--output_dir"};
    EXPECT_THAT(run_ok(job + Words{folder / "many", "--device", GetParam()}).err, ::testing::HasSubstr(layout));
    run_ok(job + Words{folder / "one", "--device", "cpu", "--num_processes", "1", "--batch_size",
                       std::to_string(8 * replicas), "--mini_batch_size", std::to_string(replicas)});
    const std::vector<Json> expected = logged(folder / "one");
    const std::vector<Json> actual = logged(folder / "many");
    ASSERT_EQ(actual.size(), 2);
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_EQ(actual[i]["num_tokens"], expected.at(i)["num_tokens"]);
      for (const char* key : {"loss", "grad_norm", "objective/scores", "objective/kl"})
        EXPECT_NEAR(actual[i][key], expected[i][key], 1e-4) << key;
    }
    // Adam's steps are as large as the rate, even where a gradient is only rounding.
    const std::string stem = TensorFiles::exist(folder / "one", "model") ? "model" : "adapter_model";
    const Weights weights = read_weights(folder / "many", stem);
    for (const auto& [name, value] : read_weights(folder / "one", stem)) {
      if (!name.ends_with("k_proj.bias"))
        EXPECT_LT((weights.at(name) - value).abs().max().item<double>(), 1.4e-5 / 2) << name;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Scenario, PpoRecipe, ::testing::Values("cpu", "sim"),
                         [](const auto& test) { return test.param; });

TEST_P(PpoRecipe, AsWritten) {
  expect_one_ranks_result(model("llama2"), {}, 8, "Layout: 8 ranks on " + GetParam() + ", ZeRO stage 2");
}

TEST_P(PpoRecipe, WithLoraASeparateReferenceAndSplitLayers) {
  const Words change = {"--use_peft",
                        "--ref_model_name_or_path",
                        model("llama3"),
                        "--device_map",
                        "auto",
                        "--num_processes",
                        "4",
                        "--zero_stage",
                        "1"};
  expect_one_ranks_result(model("llama2"), change, 2, "2 pipeline stages by 2 replicas, ZeRO stage 1");
}

TEST_P(PpoRecipe, WithBart) {
  expect_one_ranks_result(model("bart"), {"--num_processes", "2"}, 2, "Layout: 2 ranks on " + GetParam());
}

}  // namespace
}  // namespace burnish::testing
