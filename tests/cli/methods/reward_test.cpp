#include "cli/support/preference_job.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

struct Rewards : PreferenceJobs {
  static Outcome try_to_score(const Path& model, const Path& file) {
    return run({"score", "--model_name_or_path", model, "--dataset_name", file, "--json"});
  }

  /// Chosen and rejected in turn, for pairs.
  static Tensor scores(const Path& model, const Path& file) {
    const Outcome outcome = try_to_score(model, file);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::vector<double> all;
    for (const Json& line : outcome.lines()) all.insert(all.end(), line.begin(), line.end());
    return at::tensor(all);
  }
};

TEST_F(Rewards, SavedAndReloadedTheyGiveTheSameScores) {
  const std::map<std::string, std::pair<Path, Words>> starts = {{"full", {model("llama2"), {}}},
                                                                {"tied", {model("gpt2"), {}}},
                                                                {"experts", {model("mixtral"), {}}},
                                                                {"lora", {model("qwen2"), {"--use_peft"}}},
                                                                {"from-sft", {adapter("llama3"), {}}}};
  for (const auto& [name, start] : starts) {
    const Path out = train("reward", start.first, name, start.second + Words{"--eval_dataset_name", rows});
    const Json trained = logged(out, "eval_loss").back();
    const Tensor reloaded = scores(out, rows);
    EXPECT_NEAR(reloaded.mean().item<double>(), trained["eval_mean_reward"], 1e-6) << name;
    EXPECT_NEAR(reloaded.max().item<double>(), trained["eval_max_reward"], 1e-6) << name;
    EXPECT_EQ(evaluate("reward", out)["eval_loss"], trained["eval_loss"]) << name;
    EXPECT_FALSE(trained.contains("eval_aux_loss")) << name;

    // The next stage goes on from that head, whichever way it trains.
    const Path next = train("reward", out, name + "-next", {"--use_peft", "--learning_rate", "0"});
    EXPECT_TRUE(close(scores(next, rows), reloaded)) << name;
    run_ok({"merge", "--dtype", "float32", "--model_name_or_path", next, "--output_dir", folder / (name + "-merged")});
    EXPECT_TRUE(close(scores(folder / (name + "-merged"), rows), reloaded)) << name;
  }
}

TEST_F(Rewards, AMissingHeadIsAnError) {
  const Path base = model("llama2");
  EXPECT_TRUE(failed(try_to_score(base, rows), 2, {"no reward head", "burnish reward"}));
  EXPECT_TRUE(failed(try_to_score(adapter("llama2"), rows), 2, {"no reward head"}));
  EXPECT_TRUE(failed(run(job("eval reward", base)), 2, {"no reward head"}));

  for (const auto& [stem, head] :
       {std::pair("adapter_model", "base_model.model.score.weight"), {"model", "score.weight"}}) {
    const Path out = train("reward", base, stem, {"--use_peft", stem == std::string("model") ? "false" : "true"});
    Weights weights = read_weights(out, stem);
    ASSERT_EQ(weights.erase(head), 1);
    write_weights(out, stem, weights);
    EXPECT_TRUE(failed(try_to_score(out, rows), 2, {head}));
    EXPECT_TRUE(failed(run(job("reward", out)), 2, {head}));
  }
}

TEST_F(Rewards, AreNoLanguageModels) {
  const Path out = train("reward", model("llama3"), "lora", {"--use_peft"});
  EXPECT_TRUE(failed(run(job("dpo", out)), 2, {"is a reward model"}));
  EXPECT_TRUE(failed(run({"generate", "--model_name_or_path", out, "--prompt", "a"}), 2, {"is a reward model"}));
  EXPECT_TRUE(failed(run(job("reward", out) + Words{"--preview_prompt", "a"}), 2, {"burnish score"}));
}

TEST_F(Rewards, TheScoreComesFromTheLastPositionEvenIfThatIsThePadToken) {
  const Path padded = train("reward", model("qwen2", {{"pad_token_id", 2}}), "padded", {"--learning_rate", "0"});
  EXPECT_THAT(last.err, HasSubstr("rows end with the pad token \"</s>\""));
  EXPECT_TRUE(read_json_object(padded / "config.json").at("pad_token_id").is_null());

  const Path other = train("reward", model("qwen2", {{"pad_token_id", 0}}), "other", {"--learning_rate", "0"});
  EXPECT_THAT(last.err, Not(HasSubstr("pad token")));
  EXPECT_EQ(read_json_object(other / "config.json").at("pad_token_id"), 0);

  // The texts differ only in how many of that token end them.
  const Path texts = folder.write("texts.jsonl", "{\"text\": \"abc</s>\"}\n{\"text\": \"abc</s></s>\"}\n");
  const Tensor both = scores(padded, texts);
  EXPECT_TRUE(both.equal(scores(other, texts)));
  EXPECT_FALSE(close(both[0], both[1]));
}

TEST_F(Rewards, OneFromElsewhereIsScoredBeforeItsPadTokens) {
  const Path own = train("reward", model("qwen2"), "own", {"--learning_rate", "0"});
  const auto as_foreign = [&](const std::string& name, int pad) {
    for (const char* file : {"model.safetensors", "tokenizer.json", "tokenizer_config.json"})
      folder.write(name + "/" + file, read_file(own / file));
    Json config = read_json_object(own / "config.json");
    config["pad_token_id"] = pad;
    write_json(folder / name / "config.json", config);
    return folder / name;
  };
  const Path texts = folder.write("texts.jsonl", "{\"text\": \"abc\"}\n{\"text\": \"abc</s></s>\"}\n");
  const Tensor before_pads = scores(as_foreign("padded", 2), texts);
  EXPECT_TRUE(close(before_pads[0], before_pads[1]));
  const Path unpadded = as_foreign("unpadded", 0);
  EXPECT_FALSE(close(before_pads[0], scores(unpadded, texts)[0]));
  // With "c" as the token that ends a text, nothing follows it.
  const Path bare = folder.write("bare.jsonl", "{\"text\": \"abc\"}\n");
  const Outcome at_c =
      run_ok({"score", "--json", "--model_name_or_path", unpadded, "--dataset_name", bare, "--eos_token", "c"});
  EXPECT_NEAR(at_c.lines()[0]["score"].get<double>(), before_pads[0].item<double>(), 1e-6);
}

TEST_F(Rewards, AnAdapterIsScoredWhereItsBasesConfigHasTransformersScoreIt) {
  const Path adapted = train("reward", model("qwen2", {{"pad_token_id", 2}}), "adapted", {"--use_peft"});
  const Path texts = folder.write("texts.jsonl", "{\"text\": \"abc\"}\n{\"text\": \"abc</s></s>\"}\n");
  const Tensor both = scores(adapted, texts);
  EXPECT_TRUE(close(both[0], both[1]));
  run_ok({"merge", "--dtype", "float32", "--model_name_or_path", adapted, "--output_dir", folder / "merged"});
  EXPECT_EQ(read_json_object(folder / "merged/config.json").at("pad_token_id"), 2);
  EXPECT_TRUE(close(scores(folder / "merged", texts), both));

  // Earlier results have no record, and were trained at the very last token.
  std::filesystem::remove(adapted / "burnish_model.json");
  const Tensor at_last = scores(adapted, texts);
  EXPECT_FALSE(close(at_last[0], at_last[1]));
  run_ok({"merge", "--dtype", "float32", "--model_name_or_path", adapted, "--output_dir", folder / "earlier"});
  EXPECT_TRUE(read_json_object(folder / "earlier/config.json").at("pad_token_id").is_null());
}

TEST_F(Rewards, ScoreTakesEveryFormOfRowInFileOrder) {
  const Path out = train("reward", model("mistral"), "full");
  const Path mixed = folder.write("mixed.jsonl", R"({"text": "ab cd"}
{"prompt": "ab", "chosen": " ef", "rejected": " cd"}
{"prompt": "ab", "completion": " ef"}
{"messages": [{"role": "user", "content": "ab"}, {"role": "assistant", "content": "cd"}]}
)");
  const Outcome outcome = try_to_score(out, mixed);
  const std::vector<Json> lines = outcome.lines();
  ASSERT_EQ(lines.size(), 4);
  EXPECT_NEAR(lines[1].at("rejected_score"), lines[0].at("score"), 1e-6);
  EXPECT_NEAR(lines[1].at("chosen_score"), lines[2].at("score"), 1e-6);
  EXPECT_NE(lines[3].at("score"), lines[0].at("score"));
  EXPECT_THAT(outcome.err, HasSubstr("of 1 pair."));
}

}  // namespace
}  // namespace burnish::testing
