// Every family, full and LoRA, against values from transformers and PEFT. `./dev golden models` makes them.

#include "cli/support/job.h"

namespace burnish::testing {
namespace {

class Golden : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  std::string family = std::get<0>(GetParam());
  std::string tuning = std::get<1>(GetParam());
  bool is_lora = tuning == "lora";
  Path source = golden_path("models") / family;
  Json expected = read_json_object(source / "expected.json");
  Words model = is_lora ? tiny_adapter(family) : tiny(family);
  TempFolder folder;

  [[nodiscard]] Json greedy(const Words& options, const Json& count) const {
    Json completions = Json::array();
    const Words sampling = {"--temperature", "0", "--max_new_tokens", count.dump(), "--json"};
    for (const Json& line : run_ok(Words{"generate"} + options + sampling).lines())
      completions.push_back(line["completion_ids"]);
    return completions;
  }
};

INSTANTIATE_TEST_SUITE_P(
    Families, Golden,
    ::testing::Combine(::testing::Values("llama2", "llama3", "mistral", "qwen2", "qwen3", "gpt2", "mixtral",
                                         "qwen3_moe", "bart", "gemma2", "gemma3", "gemma3_vision", "phi3", "phi4",
                                         "smollm3", "olmo2", "olmo3", "granite", "ministral3", "qwen2_moe", "qwen3_5",
                                         "qwen3_5_moe", "qwen3_next", "lfm2", "gemma4", "gemma4_moe", "gpt_oss",
                                         "deepseek_v3", "glm4_moe", "glm4_moe_lite"),
                       ::testing::Values("full", "lora")),
    [](const auto& test) { return std::get<0>(test.param) + "_" + std::get<1>(test.param); });

TEST_P(Golden, LossGradientNormAndWeightsMatch) {
  const std::string stem = is_lora ? "adapter_model" : "model";
  const Weights before = read_weights(source / (is_lora ? "adapter" : "model"), stem);
  const Weights wanted = read_weights(source, tuning);
  for (const char* kernels : {"auto", "plain"}) {
    SCOPED_TRACE(kernels);
    const Path output = folder / kernels;
    run_ok(Words{"sft", source / "job.yaml", "--output_dir", output, "--kernels", kernels} + model);

    const std::vector<Json> steps = logged(output);
    ASSERT_EQ(steps.size(), expected[tuning]["steps"].size());
    for (size_t i = 0; i < steps.size(); ++i) {
      for (const auto& [key, value] : expected[tuning]["steps"][i].items()) {
        EXPECT_NEAR(steps[i][key].get<double>() / value.get<double>(), 1, 1e-4) << key << " of step " << i + 1;
      }
    }

    const Weights after = read_weights(output, stem);
    for (const auto& [name, value] : after) {
      if (wanted.contains(name)) continue;
      if (name.find("vision_tower") != std::string::npos || name.starts_with("multi_modal_projector") ||
          name.find("model.visual.") != std::string::npos) {
        EXPECT_TRUE(value.equal(before.at(name))) << name;
        continue;
      }
      if (name.ends_with("e_score_correction_bias") || name.ends_with("layer_scalar")) {
        EXPECT_TRUE(value.equal(before.at(name))) << name;
        continue;
      }
      // These cancel in the softmax, so that they have no update to measure an error by.
      EXPECT_TRUE(family == "bart" && name.ends_with("k_proj.bias")) << name;
      EXPECT_LT((value - before.at(name)).norm().item<double>(), 1e-6) << name;
    }
    for (const auto& [name, value] : wanted) {
      const auto update = (value - before.at(name)).norm().item<double>();
      EXPECT_LT((after.at(name) - value).norm().item<double>(), 1e-3 * update) << name;
    }
  }
}

TEST_P(Golden, GreedyCompletionsMatch) {
  for (const char* kernels : {"auto", "plain"}) {
    EXPECT_EQ(greedy(model + Words{"--kernels", kernels}, expected["max_new_tokens"]), expected[tuning]["greedy"])
        << kernels;
  }
}

TEST_P(Golden, GreedyCompletionsMatchAcrossPagesAndWindows) {
  const Json wanted = read_json_object(source / "long_greedy.json");
  const Json& count = wanted["new_tokens"];
  const Words rows = {"--dataset_name", golden_path("models/long_prompts.jsonl"), "--min_new_tokens", count.dump()};
  for (const char* kernels : {"auto", "plain"}) {
    EXPECT_EQ(greedy(model + rows + Words{"--kernels", kernels}, count), wanted[tuning]) << kernels;
  }
}

TEST_P(Golden, WhatIsSavedOrMergedReloadsToTheSameLoss) {
  const Words scoring = {"--dataset_name",      golden_path("models/rows.jsonl"),
                         "--eval_dataset_name", golden_path("models/rows.jsonl"),
                         "--max_steps",         "1"};
  run_ok(Words{"sft", source / "job.yaml", "--output_dir", folder / "trained"} + model + scoring +
         Words{"--loss_type", "nll"});
  const double loss = logged(folder / "trained", "eval_loss").at(0)["eval_loss"];

  std::vector<Path> saved = {folder / "trained", folder / "trained/checkpoint-1"};
  if (is_lora) {
    run_ok({"merge", "--dtype", "float32", "--adapter_name_or_path", folder / "trained", "--output_dir",
            folder / "merged"});
    EXPECT_FALSE(exists(folder / "merged/adapter_config.json"));
    saved.push_back(folder / "merged");
  }
  for (const Path& path : saved) {
    run_ok(Words{"sft", "--model_name_or_path", path, "--eval_on_start", "--output_dir", folder / "again",
                 "--overwrite_output_dir"} +
           scoring);
    EXPECT_NEAR(logged(folder / "again", "eval_loss").at(0)["eval_loss"].get<double>() / loss, 1, 1e-6) << path;
  }
}

}  // namespace
}  // namespace burnish::testing
