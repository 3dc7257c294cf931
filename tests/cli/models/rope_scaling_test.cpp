#include "cli/support/job.h"

namespace burnish::testing {
namespace {

class RopeScaling : public ::testing::Test {
 protected:
  /// One step, which leaves the result in "out".
  [[nodiscard]] Words job(const Words& model) const {
    return Words{"sft",
                 golden_path("models/qwen2/job.yaml"),
                 "--max_steps",
                 "1",
                 "--output_dir",
                 folder / "out",
                 "--overwrite_output_dir"} +
           model;
  }

  [[nodiscard]] double loss(const Words& model) const {
    run_ok(job(model));
    return logged(folder / "out").at(0)["loss"];
  }

  [[nodiscard]] static Json said(const Words& model) {
    return run_ok(Words{"generate", "--dataset_name", golden_path("models/long_prompts.jsonl"), "--temperature", "0",
                        "--max_new_tokens", "12", "--json"} +
                  model)
        .lines();
  }

  TempFolder folder;
  /// The golden model has YaRN with a factor of 4 on these positions.
  Words unscaled = tiny_at(changed_model(
      "qwen2", {{"rope_parameters", {{"rope_theta", 500}}}, {"max_position_embeddings", 128}}, folder / "base"));
};

TEST_F(RopeScaling, OfAJobIsThatOfAConfig) {
  const double wanted = loss(tiny("qwen2"));
  EXPECT_NE(loss(unscaled), wanted);
  EXPECT_EQ(loss(unscaled + Words{"--rope_scaling", R"({"rope_type": "yarn", "factor": 4})"}), wanted);
  EXPECT_EQ(loss(unscaled + Words{"--rope_scaling", "yarn", "--max_length", "400"}), wanted);
  const Json saved = read_json_object(folder / "out/config.json");
  EXPECT_EQ(
      saved["rope_parameters"],
      Json::parse(R"({"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 128, "rope_theta": 500})"));
  EXPECT_EQ(saved["max_position_embeddings"], 512);
}

TEST_F(RopeScaling, GoesWithAnAdapterIntoLaterCommands) {
  run_ok(job(unscaled) + Words{"--use_peft", "--rope_scaling", "yarn", "--max_length", "400"});
  run_ok({"merge", "--adapter_name_or_path", folder / "out", "--output_dir", folder / "merged"});
  EXPECT_EQ(read_json_object(folder / "merged/config.json")["rope_scaling"]["factor"], 4);
  const Json answers = said({"--model_name_or_path", folder / "out"});
  const Json merged = said({"--model_name_or_path", folder / "merged"});
  for (size_t i = 0; i < answers.size(); ++i) EXPECT_EQ(answers[i]["completion_ids"], merged[i]["completion_ids"]);
}

TEST_F(RopeScaling, OfAnAdapterGrowsWithItsRowsAndKeepsItsKind) {
  run_ok(job(unscaled) + Words{"--use_peft", "--rope_scaling", "yarn", "--max_length", "400"});
  std::filesystem::rename(folder / "out", folder / "first");
  const Words further =
      job({"--model_name_or_path", folder / "first", "--dataset_name", golden_path("models/rows.jsonl")});
  run_ok(further + Words{"--rope_scaling", "yarn", "--max_length", "1000"});
  EXPECT_EQ(read_json_object(folder / "out/burnish_model.json")["rope_scaling"]["factor"], 8);
  EXPECT_TRUE(failed(run(further + Words{"--rope_scaling", "linear"}), 2, {"trained with", "yarn"}));
}

TEST_F(RopeScaling, ThatAResumeChangesIsNamed) {
  const Words twice = {"--rope_scaling", R"({"rope_type": "linear", "factor": 2})"};
  const Words thrice = {"--rope_scaling", R"({"rope_type": "linear", "factor": 3})"};
  for (const Words& tuning : {Words(), Words{"--use_peft"}}) {
    run_ok(job(unscaled) + tuning + twice);
    const Words resume = job(unscaled) + tuning + Words{"--resume_from_checkpoint",
                                                        folder / "out/checkpoint-1",
                                                        "--output_dir",
                                                        folder / "resumed",
                                                        "--max_steps",
                                                        "2"};
    EXPECT_TRUE(failed(run(resume + thrice), 2, {"its rope_scaling was {", "\"factor\":2", "\"factor\":3"}));
    EXPECT_TRUE(failed(run(resume), 2, {"its rope_scaling was {", "and is now null"}));
    run_ok(resume + twice);
  }
}

TEST_F(RopeScaling, OfGemmaIsCountedInItsPositions) {
  // It has 512 positions, by a linear factor of 8.
  run_ok(job(tiny("gemma3")) + Words{"--rope_scaling", "linear", "--max_length", "1000"});
  const Json saved = read_json_object(folder / "out/config.json");
  EXPECT_EQ(saved["rope_parameters"]["full_attention"]["factor"], 16);
  EXPECT_EQ(saved["max_position_embeddings"], 1024);
}

TEST_F(RopeScaling, ThatCannotBeHonouredIsRefused) {
  const auto refused = [&](const Words& model, const char* scaling, const char* words) {
    return failed(run(job(model) + Words{"--rope_scaling", scaling}), 2, {words});
  };
  EXPECT_TRUE(refused(unscaled, "dynamic", "linear, yarn or llama3"));
  EXPECT_TRUE(refused(unscaled, R"({"rope_type": "linear"})", "\"factor\""));
  EXPECT_TRUE(refused(unscaled, R"({"rope_type": "linear", "factor": 2, "beta": 1})", "\"beta\""));
  EXPECT_TRUE(refused(unscaled, R"({"factor": 2})", "one kind"));
  EXPECT_TRUE(refused(unscaled, R"({"type": "yarn", "factor": 2, "original_max_position_embeddings": 0})", "above 0"));
  EXPECT_TRUE(refused(unscaled, R"({"type": "llama3", "factor": 2, "low_freq_factor": 5})", "not below"));
  EXPECT_TRUE(refused(unscaled, "{yarn", "rope_scaling"));
  EXPECT_TRUE(refused(tiny("qwen2"), R"({"rope_type": "linear", "factor": 2})", "already scaled as yarn"));
  EXPECT_TRUE(refused(tiny("gpt2"), R"({"rope_type": "linear", "factor": 2})", "no RoPE"));
}

}  // namespace
}  // namespace burnish::testing
