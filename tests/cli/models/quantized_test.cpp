// QLoRA against values from transformers, PEFT and bitsandbytes. `./dev golden quantization` makes them.

#include "cli/support/job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

struct QLora : ::testing::Test {
  Path train(const std::string& family, const Words& options) {
    Path output = folder / std::to_string(++runs);
    run_ok(Words{"sft", golden_path("models") / family / "job.yaml", "--output_dir", output} + tiny_adapter(family) +
           options);
    return output;
  }

  static void expect_steps(const Path& output, const std::string& name) {
    const Json expected = read_json_object(golden_path("quantization/expected.json"))[name];
    const std::vector<Json> steps = logged(output);
    ASSERT_EQ(steps.size(), expected.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      for (const auto& [key, value] : expected[i].items()) {
        EXPECT_NEAR(steps[i][key].get<double>() / value.get<double>(), 1, 1e-4) << name << ": " << key;
      }
    }
  }

  const Path saved_in_four_bits = golden_path("quantization/model");
  TempFolder folder;
  int runs = 0;
};

TEST_F(QLora, MatchesBitsAndBytesUnderEveryLayout) {
  for (const Words& layout :
       {Words{}, Words{"--kernels", "plain"}, Words{"--gradient_checkpointing", "--micro_batch_tokens", "1"}}) {
    expect_steps(train("llama3", layout + Words{"--load_in_4bit"}), "llama3 nf4");
    expect_steps(train("gpt2", layout + Words{"--load_in_4bit", "--bnb_4bit_quant_type", "fp4"}), "gpt2 fp4");
    expect_steps(train("qwen3", layout + Words{"--model_name_or_path", saved_in_four_bits}), "qwen3 nested");
  }
}

TEST_F(QLora, AMergeGoesIntoTheBaseThatIsAskedForAndSaysWhich) {
  const Words scoring = {"--dataset_name",        golden_path("models/rows.jsonl"),
                         "--eval_dataset_name",   golden_path("models/rows.jsonl"),
                         "--max_steps",           "1",
                         "--overwrite_output_dir"};
  const auto loss_after_merge = [&](const Path& adapter, const Words& options, const std::string& said) {
    const Words merge = {"merge",        "--adapter_name_or_path", adapter,
                         "--output_dir", folder / "merged",        "--overwrite_output_dir"};
    EXPECT_THAT(run_ok(merge + options).err, HasSubstr(said));
    run_ok(
        Words{"sft", "--model_name_or_path", folder / "merged", "--eval_on_start", "--output_dir", folder / "scored"} +
        scoring);
    return logged(folder / "scored", "eval_loss").at(0)["eval_loss"].get<double>();
  };
  const auto loss_of = [](const Path& output) { return logged(output, "eval_loss").at(0)["eval_loss"].get<double>(); };

  for (const Words& bits : {Words{"--load_in_4bit", "--use_bnb_nested_quant"}, Words{"--load_in_8bit"}}) {
    const Path adapter = train("gpt2", bits + scoring);
    EXPECT_NEAR(loss_after_merge(adapter, bits, "dequantised weights") / loss_of(adapter), 1, 1e-6);
    const double change = std::abs(loss_after_merge(adapter, {}, "original weights") / loss_of(adapter) - 1);
    EXPECT_TRUE(change > 1e-5 && change < 0.1) << change;
  }
  const Path adapter = train("qwen3", scoring + Words{"--model_name_or_path", saved_in_four_bits});
  EXPECT_NEAR(loss_after_merge(adapter, {}, "dequantised weights") / loss_of(adapter), 1, 1e-6);
}

TEST_F(QLora, WhatCannotBeHonouredIsRefused) {
  const auto attempt = [&](const Words& options) {
    return run(Words{"sft", "--output_dir", folder / "out"} + options);
  };
  EXPECT_TRUE(failed(attempt(tiny_at(saved_in_four_bits)), 2, {"saved in 4 bits", "--use_peft"}));
  EXPECT_TRUE(
      failed(attempt(tiny_at(saved_in_four_bits) + Words{"--use_peft", "--load_in_8bit"}), 2, {"load_in_8bit"}));
  EXPECT_TRUE(failed(attempt(tiny_adapter("gpt2") + Words{"--load_in_4bit", "--load_in_8bit"}), 2, {"both on"}));

  const Path model = folder / "model";
  std::filesystem::copy(saved_in_four_bits, model);
  Json config = read_json_object(model / "config.json");
  config["intermediate_size"] = 36;
  write_json(model / "config.json", config);
  EXPECT_TRUE(failed(attempt(tiny_at(model) + Words{"--use_peft"}), 2, {"gate_proj.weight", "[35,24]", "[36,24]"}));
}

}  // namespace
}  // namespace burnish::testing
