// Quantised checkpoints against the values that their own libraries decode. `./dev golden formats` makes them.

#include "cli/support/job.h"

namespace burnish::testing {
namespace {

class SavedFormats : public ::testing::TestWithParam<std::string> {
 protected:
  Path source = golden_path("formats") / GetParam();
  Json expected = read_json_object(source / "expected.json");
  Words adapted = tiny_at(source / "model") + Words{"--adapter_name_or_path", source / "adapter"};
  TempFolder folder;

  [[nodiscard]] Json greedy(const Words& model) const {
    Json completions = Json::array();
    const Words sampling = {"--temperature", "0", "--max_new_tokens", expected["max_new_tokens"].dump(), "--json"};
    for (const Json& line : run_ok(Words{"generate"} + model + sampling).lines())
      completions.push_back(line["completion_ids"]);
    return completions;
  }
};

INSTANTIATE_TEST_SUITE_P(Each, SavedFormats,
                         ::testing::Values("mxfp4", "fp8", "fp8_by_tensor", "gptq", "gptq_by_row", "awq",
                                           "modelopt_nvfp4", "compressed_nvfp4"),
                         [](const auto& test) { return test.param; });

TEST_P(SavedFormats, AnAdapterTrainsAsOnTheDecodedWeightsUnderEveryLayout) {
  const Words sharded = {"--num_processes", "3", "--zero_stage", "3", "--per_device_train_batch_size", "1"};
  for (const Words& layout :
       {Words{}, Words{"--kernels", "plain"}, sharded + Words{"--device", "sim", "--offload_params"}}) {
    run_ok(
        Words{"sft", golden_path("models/qwen3/job.yaml"), "--output_dir", folder / "out", "--overwrite_output_dir"} +
        adapted + layout);
    const std::vector<Json> steps = logged(folder / "out");
    ASSERT_EQ(steps.size(), expected["steps"].size());
    for (size_t i = 0; i < steps.size(); ++i) {
      for (const auto& [key, value] : expected["steps"][i].items())
        EXPECT_NEAR(steps[i][key].get<double>() / value.get<double>(), 1, 1e-4) << key << " of step " << i + 1;
    }
  }
}

TEST_P(SavedFormats, GeneratesTheSameBeforeAndAfterAMerge) {
  EXPECT_EQ(greedy(adapted), expected["greedy"]);
  run_ok({"merge", "--model_name_or_path", source / "model", "--adapter_name_or_path", source / "adapter",
          "--tokenizer_name_or_path", golden_path("models/tokenizer"), "--dtype", "float32", "--output_dir",
          folder / "merged"});
  EXPECT_FALSE(read_json_object(folder / "merged/config.json").contains("quantization_config"));
  EXPECT_EQ(greedy(tiny_at(folder / "merged")), expected["greedy"]);
}

TEST_P(SavedFormats, StaysPackedAndIsPlannedSoWithoutItsWeights) {
  const auto weight_bytes = [&](const Json& changes) {
    Json config = read_json_object(source / "model/config.json");
    config.update(changes);
    write_json(folder / "config.json", config);
    const Words plan = {"plan", "sft", "--model_name_or_path", folder.path(), "--use_peft", "--lora_r", "1", "--json"};
    return run_ok(plan).lines().back()["ranks"][0]["parts"]["weights"].get<double>();
  };
  EXPECT_LT(weight_bytes(Json::object()), 0.85 * weight_bytes({{"quantization_config", nullptr}}));
}

struct BrokenFormats : ::testing::Test {
  Outcome attempt(const std::string& format, const Json& settings, const Words& options = {"--use_peft"}) {
    const Path model = folder / std::to_string(++runs);
    std::filesystem::copy(golden_path("formats") / format / "model", model);
    Json config = read_json_object(model / "config.json");
    config["quantization_config"].update(settings);
    write_json(model / "config.json", config);
    return run(Words{"sft", "--output_dir", folder / "out"} + tiny_at(model) + options);
  }

  TempFolder folder;
  int runs = 0;
};

TEST_F(BrokenFormats, AreRefusedByName) {
  EXPECT_TRUE(failed(attempt("mxfp4", Json::object(), {}), 2, {"saved in MXFP4", "--use_peft"}));
  EXPECT_TRUE(failed(attempt("fp8", Json::object(), {"--use_peft", "--load_in_4bit"}), 2, {"load_in_4bit", "FP8"}));
  EXPECT_TRUE(failed(attempt("fp8", {{"weight_block_size", {128, 128}}}), 2, {"weight_scale_inv", "must have 1"}));
  EXPECT_TRUE(failed(attempt("gptq", {{"group_size", 16}}), 2, {"1 groups of inputs", "implies 2"}));
  EXPECT_TRUE(failed(attempt("awq", {{"quant_method", "gptq"}}), 2, {"qweight", "must be I32 of shape"}));
}

TEST_F(BrokenFormats, InputsInAnotherOrderAreRefusedThoughTheConfigIsSilent) {
  const Path model = folder / "model";
  std::filesystem::copy(golden_path("formats/gptq/model"), model);
  std::string bytes = read_file(model / "model.safetensors");
  // Where the first group of a g_idx ends and the second begins.
  const size_t border = bytes.rfind(std::string(8, '\0') + std::string("\1\0\0\0\1\0\0\0", 8));
  ASSERT_NE(border, std::string::npos);
  std::swap(bytes[border + 4], bytes[border + 8]);
  folder.write("model/model.safetensors", bytes);
  EXPECT_TRUE(
      failed(run(Words{"sft", "--use_peft", "--output_dir", folder / "out"} + tiny_at(model)), 2, {"desc_act"}));
}

}  // namespace
}  // namespace burnish::testing
