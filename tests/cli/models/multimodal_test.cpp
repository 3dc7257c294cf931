// A checkpoint with a vision tower trains as text, and keeps all that Burnish does not run.

#include "cli/support/job.h"

namespace burnish::testing {
namespace {

class Multimodal : public ::testing::Test {
 protected:
  Multimodal() { folder.write("base/preprocessor_config.json", processor); }

  [[nodiscard]] Words job(const char* output) const {
    return Words{"sft", source / "job.yaml", "--output_dir", folder / output} + tiny_at(base);
  }

  void expect_whole(const Path& saved) const {
    const Weights after = read_weights(saved, "model");
    const Weights before = read_weights(base, "model");
    EXPECT_EQ(after.size(), before.size());
    for (const auto& [name, value] : before) {
      ASSERT_TRUE(after.contains(name)) << name;
      EXPECT_TRUE(name.starts_with("language_model.") || after.at(name).equal(value)) << name;
    }
    EXPECT_EQ(read_file(saved / "preprocessor_config.json"), processor);
    EXPECT_EQ(read_json_object(saved / "config.json")["vision_config"],
              read_json_object(base / "config.json")["vision_config"]);
  }

  TempFolder folder;
  Path source = golden_path("models/gemma3_vision");
  Path base = changed_model("gemma3_vision", Json::object(), folder / "base");
  std::string processor = R"({"image_processor_type": "Gemma3ImageProcessor"})";
};

TEST_F(Multimodal, TowersAndProcessorComeThroughResultsCheckpointsAndResumes) {
  run_ok(job("whole") + Words{"--save_steps", "1"});
  expect_whole(folder / "whole");
  expect_whole(folder / "whole/checkpoint-1");
  run_ok(job("resumed") + Words{"--resume_from_checkpoint", folder / "whole/checkpoint-1"});
  EXPECT_EQ(read_file(folder / "resumed/model.safetensors"), read_file(folder / "whole/model.safetensors"));
}

TEST_F(Multimodal, ANewAdapterHasPeftsNamesAndLeavesTheTowersOut) {
  run_ok(job("adapter") + Words{"--use_peft"});
  EXPECT_TRUE(read_weights(folder / "adapter", "adapter_model")
                  .contains("base_model.model.model.language_model.layers.0.self_attn.q_proj.lora_A.weight"));
  EXPECT_EQ(read_json_object(folder / "adapter/adapter_config.json")["exclude_modules"],
            ".*(vision_tower|multi_modal_projector).*");
  run_ok({"merge", "--adapter_name_or_path", folder / "adapter", "--output_dir", folder / "merged"});
  expect_whole(folder / "merged");
}

TEST_F(Multimodal, AnAdapterThatChangesATowerIsKeptButNotMerged) {
  const Path adapter = folder / "adapter";
  std::filesystem::copy(source / "adapter", adapter);
  Weights weights = read_weights(adapter, "adapter_model");
  const auto changed = std::ranges::find_if(weights, [](const auto& entry) {
    return entry.first.find("vision_tower") != std::string::npos && entry.first.ends_with("lora_B.weight");
  });
  ASSERT_NE(changed, weights.end());
  changed->second += 1;
  write_weights(adapter, "adapter_model", weights);

  run_ok(job("trained") + Words{"--adapter_name_or_path", adapter});
  EXPECT_TRUE(read_weights(folder / "trained", "adapter_model").at(changed->first).equal(changed->second));
  EXPECT_TRUE(failed(run({"merge", "--adapter_name_or_path", folder / "trained", "--output_dir", folder / "merged"}), 2,
                     {"vision_tower", "with PEFT"}));
}

}  // namespace
}  // namespace burnish::testing
