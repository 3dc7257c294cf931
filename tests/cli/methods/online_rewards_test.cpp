#include <csignal>

#include <fmt/format.h>

#include "cli/support/online_job.h"
#include "cli/support/process.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

struct OnlineRewards : OnlineJobs {
  /// The options that name a function `reward` with this body.
  Words function(const std::string& body) {
    const std::string source =
        "import os, time\ndef reward(prompts, completions, trainer_state, **more):\n    step = "
        "trainer_state.global_step\n    ";
    return {"--reward_funcs", folder.write("r.py", source + body + "\n").string() + ":reward"};
  }

  Path base = model("llama2");
};

TEST_F(OnlineRewards, BuiltInsAreWeightedAndAdded) {
  rows = folder.write("sums.jsonl", "{\"prompt\": \"1+1=\", \"answer\": 2}\n{\"prompt\": \"a\"}\n");
  const Words options = {"--reward_funcs",
                         "accuracy",
                         "format",
                         "length",
                         "--reward_format",
                         "[a-m]",
                         "--reward_target_length",
                         "3",
                         "--reward_weights",
                         "4",
                         "2",
                         "1",
                         "--log_completions",
                         "--max_steps",
                         "10"};
  for (const Json& line : completions(tune("grpo", base, "out", options))) {
    const Json& each = line["rewards"];
    EXPECT_EQ(each["accuracy"].is_null(), line["prompt"] == "a");
    EXPECT_EQ(each["format"],
              line["completion"].get<std::string>().find_first_of("abcdefghijklm") != std::string::npos ? 1 : 0);
    EXPECT_DOUBLE_EQ(each["length"], -std::abs(std::ssize(line["completion_ids"]) - 3) / 12.0);
    EXPECT_DOUBLE_EQ(line["reward"],
                     (each["accuracy"] == 1 ? 4 : 0) + 2 * each["format"].get<double>() + each["length"].get<double>());
  }
}

TEST_F(OnlineRewards, AnEvaluationBeforeTheFirstStepKnowsHowManyThereAre) {
  const Words options = {"--eval_dataset_name", rows, "--eval_strategy", "epoch", "--eval_on_start",
                         "--max_steps",         "1"};
  const Words reward = function("return [1 / trainer_state.max_steps for _ in completions]");
  EXPECT_EQ(run(online("grpo", base) + options + reward).status, 0);
}

TEST_F(OnlineRewards, MistakesAreFoundBeforeTraining) {
  const auto refused = [&](const Words& options, const Words& parts) {
    return failed(run(online("grpo", base) + options), 2, parts);
  };
  EXPECT_TRUE(failed(run(job("ppo", base)), 2, {"no reward is named"}));
  EXPECT_TRUE(refused({"--reward_funcs", "acuracy"}, {"Did you mean accuracy?"}));
  EXPECT_TRUE(refused({"--reward_funcs", "accuracy"}, {"prompts.jsonl", "--answer_column"}));
  EXPECT_TRUE(refused({"--reward_funcs", "format", "--reward_format", "("}, {"reward_format", "cannot be used"}));
  EXPECT_TRUE(refused({"--reward_weights", "1", "2"}, {"2 weights", "1 reward"}));
  EXPECT_TRUE(refused({"--reward_model_path", base}, {"no reward head"}));
  EXPECT_TRUE(refused({"--reward_funcs", "gone.py:reward"}, {"gone.py is no Python file"}));
  EXPECT_TRUE(refused({"--reward_funcs", function("pass")[1] + "s"}, {"has no function rewards. It has: reward."}));
  EXPECT_TRUE(refused(function("return ("), {"SyntaxError", "r.py"}));
  EXPECT_TRUE(refused(function("pass") + Words{"--reward_python", "no-such-python"}, {"no-such-python cannot be run"}));
  EXPECT_FALSE(exists(folder / "out/metrics.jsonl"));
}

TEST_F(OnlineRewards, AModelReadsTextThroughItsOwnTokenizer) {
  const Path other = model("gpt2");
  Json tokenizer = read_json_object(other / "tokenizer.json");
  std::swap(tokenizer["model"]["vocab"]["a"], tokenizer["model"]["vocab"]["z"]);
  write_json(other / "tokenizer.json", tokenizer);
  const Path judge = train("reward", other, "judge", {"--dataset_name", folder.write("pairs.jsonl", random_pairs(4))});
  rows = folder.write("mixed.jsonl", "{\"prompt\": \"aaz\"}\n{\"question\": \"za\"}\n");
  std::string rollouts;
  const std::vector<Json> lines =
      completions(tune("grpo", base, "out", {"--reward_model_name_or_path", judge, "--log_completions"}));
  for (const Json& line : lines) {
    const Json turn = Json::array({{{"role", "assistant"}, {"content", line["completion"]}}});
    rollouts +=
        to_line({{"prompt", line["prompt"]}, {"completion", line["prompt"].is_string() ? line["completion"] : turn}}) +
        "\n";
  }
  const std::vector<Json> scores = run_ok({"score", "--model_name_or_path", judge, "--json", "--dataset_name",
                                           folder.write("rollouts.jsonl", rollouts)})
                                       .lines();
  ASSERT_EQ(scores.size(), 24);
  for (size_t i = 0; i < scores.size(); ++i)
    EXPECT_NEAR(lines[i]["rewards"]["judge"], scores[i]["score"], 1e-6) << lines[i];
}

TEST_F(OnlineRewards, AFunctionGetsWhatTrlWouldGiveIt) {
  rows = folder.write("rows.jsonl", R"({"prompt": "ab", "weight": 3, "note": "it's \"$(x)\"\n"}
{"prompt": [{"role": "user", "content": "c"}], "weight": 5})");
  const Words reward = function(R"py(print("noise")
    for prompt, completion, note in zip(prompts, completions, more["note"]):
        assert note == ('it\'s "$(x)"\n' if prompt == "ab" else None)
        assert isinstance(completion, str) if prompt == "ab" else completion[0]["role"] == "assistant"
    more["log_metric"]("mine", step)
    more["log_metric"]("loss", 7)
    more["log_extra"]("size", [len(ids) for ids in more["completion_ids"]])
    return [weight * len(ids) for weight, ids in zip(more["weight"], more["completion_ids"])])py");
  const Path out = tune("rloo", base, "out", reward + Words{"--json", "--num_processes", "2", "--batch_size", "4"});
  EXPECT_EQ(last.lines().size(), 1);
  EXPECT_EQ(logged(out).back()["mine"], 2);
  EXPECT_EQ(logged(out).back()["logged/loss"], 7);
  for (const Json& line : completions(out)) {
    EXPECT_EQ(line["extra"]["size"], line["completion_ids"].size());
    EXPECT_EQ(line["reward"], (line["prompt"] == "ab" ? 3 : 5) * line["completion_ids"].size());
  }
}

TEST_F(OnlineRewards, AFunctionThatFailsStopsTheRunAndKeepsItsSteps) {
  const std::string good = "[len(text) for text in completions]";
  const Path whole = tune("grpo", base, "whole", function("return " + good));
  const std::vector<std::pair<std::string, Words>> faults = {
      {"1 / 0", {"r.py\", line 4", "ZeroDivisionError"}},
      {"[1]", {"gave 1 rewards for 8 completions"}},
      {"['1'] * 8", {"'1' as reward 1"}},
      {"[float('inf')] * 8", {"inf as reward 1"}},
      {"None", {"gave None"}},
      {"os._exit(3)", {"ended its Python process, with status 3"}},
      {"time.sleep(600)", {"has not returned after 3 seconds", "line 4 in reward"}}};
  for (const auto& [fault, words] : faults) {
    const Words options = function(fmt::format("return {} if step < 2 else {}", good, fault)) +
                          Words{"--reward_timeout", "3", "--overwrite_output_dir"};
    const Words ranks = fault == "1 / 0" ? Words{"--num_processes", "2", "--batch_size", "4"} : Words();
    const Outcome outcome = Process(online("grpo", base) + options + ranks).finish();
    EXPECT_TRUE(failed(outcome, 1, words + Words{"the reward function reward", "checkpoint-2 is saved"})) << fault;
  }
  run_ok(online("grpo", base) + function("return " + good) + Words{"--resume_from_checkpoint"});
  EXPECT_TRUE(same_run(folder / "out", whole));
}

TEST_F(OnlineRewards, APlanDoesNotTakeABuiltInForAFolderOfItsName) {
  make_folder(folder / "length");
  const Path before = std::filesystem::current_path();
  std::filesystem::current_path(folder.path());
  const Outcome plan = run({"plan", "grpo", "--model_name_or_path", base, "--gpu", "H100", "--reward_funcs", "length"});
  std::filesystem::current_path(before);
  EXPECT_EQ(plan.status, 0) << plan.err;
}

TEST_F(OnlineRewards, TheWorkerOutlivesNoJob) {
  const Path mark = folder / "worker";
  const Words reward = function("open(" + to_line(mark.string()) + ", 'w').write(str(os.getpid())); time.sleep(600)");
  Process process(online("ppo", base) + reward);
  ASSERT_TRUE(eventually(60, [&] { return exists(mark) && !read_file(mark).empty(); }));
  process.stop(SIGKILL);
  EXPECT_TRUE(eventually(10, [&] { return !is_running(std::stoi(read_file(mark))); }));
}

TEST_F(OnlineRewards, WithNoneForEveryRewardACompletionIsNeitherGoodNorBad) {
  for (const std::string method : {"ppo", "grpo", "rloo"}) {
    const Path out = tune(method, base, "out", function("return [None] * len(completions)"));
    EXPECT_THAT(last.err, HasSubstr("every reward is None"));
    EXPECT_EQ(logged(out)[0]["grad_norm"], 0) << method;
  }
}

}  // namespace
}  // namespace burnish::testing
