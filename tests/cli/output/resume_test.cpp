#include <thread>

#include "cli/support/process.h"
#include "ops/kernels/kernels.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

struct Resume : ::testing::Test {
  Resume() {
    std::string rows;
    for (int i = 1; i <= 10; ++i)
      rows += Json({{"text", "row " + std::to_string(i * i * i) + " of ten."}}).dump() + "\n";
    job = Words{"sft"} + tiny("llama3") +
          Words{"--dataset_name",
                folder.write("rows.jsonl", rows),
                "--per_device_train_batch_size",
                "2",
                "--num_train_epochs",
                "2",
                "--learning_rate",
                "0.01",
                "--warmup_steps",
                "2",
                "--logging_steps",
                "3",
                "--save_steps",
                "7",
                "--eval_dataset_name",
                folder / "rows.jsonl",
                "--eval_strategy",
                "epoch"};
  }

  [[nodiscard]] Words into(const std::string& name) const { return job + Words{"--output_dir", folder / name}; }
  [[nodiscard]] Words from(const std::string& checkpoint) const {
    return {"--resume_from_checkpoint", folder / checkpoint};
  }

  TempFolder folder;
  Words job;
};

TEST_F(Resume, AtStepSevenIsBitForBit) {
  for (const Words& variant : {Words{}, Words{"--bf16"}, Words{"--optim", "sgd"}, Words{"--use_peft", "--load_in_4bit"},
                               Words{"--use_peft", "--lora_dropout", "0.2", "--lora_modules_to_save", "norm"}}) {
    const Words fresh = variant + Words{"--overwrite_output_dir"};
    run_ok(into("whole") + fresh);
    EXPECT_THAT(run_ok(into("elsewhere") + fresh + from("whole/checkpoint-7")).err, HasSubstr("Resuming after step 7"));
    EXPECT_TRUE(same_run(folder / "elsewhere", folder / "whole"));

    // In place, the lines after step 7 are already in metrics.jsonl.
    std::filesystem::remove_all(folder / "whole/checkpoint-10");
    EXPECT_THAT(run_ok(into("whole") + variant + Words{"--resume_from_checkpoint"}).err, HasSubstr("after step 7"));
    EXPECT_TRUE(same_run(folder / "whole", folder / "elsewhere"));
  }
}

TEST_F(Resume, KeepsTheCheckpointsGlobalBatchAndSaysSo) {
  run_ok(into("whole"));
  const Outcome outcome =
      run_ok(into("halved") + from("whole/checkpoint-7") + Words{"--per_device_train_batch_size", "1"});
  EXPECT_THAT(outcome.err, HasSubstr("global batch of 2 rows is kept"));
  EXPECT_TRUE(same_run(folder / "halved", folder / "whole"));
}

TEST_F(Resume, AnotherJobsCheckpointIsRefusedNamingWhatDiffers) {
  run_ok(into("whole"));
  const Words resume = into("out") + from("whole/checkpoint-7");
  EXPECT_TRUE(failed(run(resume + Words{"--max_length", "9"}), 2, {"tokenised rows"}));
  EXPECT_TRUE(failed(run(resume + Words{"--optim", "sgd"}), 2, {"optim was \"adamw\""}));
  EXPECT_TRUE(failed(run(resume + Words{"--use_peft"}), 2, {"use_peft"}));
  EXPECT_TRUE(failed(run(resume + Words{"--max_steps", "6"}), 2, {"past the job's last step"}));
  EXPECT_TRUE(failed(run(into("out") + from("whole")), 2, {"not a checkpoint"}));

  Json state = read_json_object(folder / "whole/checkpoint-7/burnish_state.json");
  state["format_version"] = 4;
  write_json(folder / "whole/checkpoint-7/burnish_state.json", state);
  EXPECT_TRUE(failed(run(resume), 2, {"format version 4", "newer Burnish"}));
}

TEST_F(Resume, AnotherModelOrLossIsRefused) {
  run_ok(into("whole") + Words{"--use_peft"});
  const auto resume_with = [&](const Words& change) {
    return run(into("out") + from("whole/checkpoint-7") + Words{"--use_peft"} + change);
  };
  EXPECT_TRUE(failed(resume_with({"--loss_type", "dft"}), 2, {"loss_type"}));
  EXPECT_TRUE(failed(resume_with({"--load_in_8bit"}), 2, {"quantisation"}));
  const Path other_config = changed_model("llama3", {{"rms_norm_eps", 0.1}}, folder / "other");
  EXPECT_TRUE(failed(resume_with({"--model_name_or_path", other_config}), 2, {"model's config"}));

  const Path copy = changed_model("llama3", {{"transformers_version", "4.0"}}, folder / "copy");
  Weights weights = read_weights(copy, "model");
  write_weights(copy, "model", weights);
  EXPECT_EQ(resume_with({"--model_name_or_path", copy}).status, 0);
  weights["model.layers.1.mlp.up_proj.weight"] *= 2;
  write_weights(copy, "model", weights);
  EXPECT_TRUE(failed(resume_with({"--model_name_or_path", copy}), 2, {"base model"}));
}

TEST_F(Resume, GoingBackSetsLaterCheckpointsAside) {
  run_ok(into("out") + Words{"--save_steps", "3"});
  run_ok(into("out") + from("out/checkpoint-3") + Words{"--max_steps", "4", "--save_total_limit", "1"});
  EXPECT_TRUE(exists(folder / "out/earlier-checkpoint-10/optimizer.safetensors"));
  EXPECT_THAT(run_ok(into("out") + Words{"--resume_from_checkpoint"}).err, HasSubstr("Resuming after step 4"));
}

TEST_F(Resume, TheCheckpointThatIsAlsoTheModelIsNotPruned) {
  run_ok(into("out") + Words{"--max_steps", "4"});
  run_ok(into("out") + Words{"--model_name_or_path", folder / "out/checkpoint-4", "--resume_from_checkpoint",
                             "--save_total_limit", "1"});
  EXPECT_TRUE(exists(folder / "out/checkpoint-4"));
  EXPECT_FALSE(exists(folder / "out/checkpoint-7"));
}

TEST_F(Resume, OnlyTheNewestCheckpointsAreKept) {
  run_ok(into("out") + Words{"--save_steps", "3", "--save_total_limit", "2", "--save_only_model"});
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "out")) {
    if (entry.is_directory()) names.push_back(entry.path().filename());
  }
  EXPECT_THAT(names, ::testing::UnorderedElementsAre("checkpoint-9", "checkpoint-10"));
  EXPECT_FALSE(exists(folder / "out/checkpoint-9/optimizer.safetensors"));
  EXPECT_TRUE(failed(run(into("out") + Words{"--resume_from_checkpoint", "true"}), 2, {"save_only_model"}));
}

TEST_F(Resume, ADamagedCheckpointIsRefusedByNameAndPassedOverByTrue) {
  run_ok(into("whole"));
  for (const std::string file : {"model.safetensors", "optimizer.safetensors", "burnish_state.json", "SHA256SUMS"}) {
    std::filesystem::remove_all(folder / "out");
    std::filesystem::copy(folder / "whole", folder / "out", std::filesystem::copy_options::recursive);
    std::string bytes = read_file(folder / "out/checkpoint-10" / file);
    bytes[bytes.size() - 9] ^= 1;
    write_file(folder / "out/checkpoint-10" / file, bytes);
    EXPECT_TRUE(failed(run(into("other") + from("out/checkpoint-10")), 2, {"checkpoint-10"})) << file;
    EXPECT_TRUE(
        failed(run(into("out") + Words{"--resume_from_checkpoint"}), 0, {"last whole checkpoint", "after step 7"}))
        << file;
    EXPECT_TRUE(same_run(folder / "out", folder / "whole"));
  }
}

TEST_F(Resume, EachRankWritesAShardThatAnyLayoutReads) {
  run_ok(into("three") + Words{"--max_steps", "10", "--num_processes", "3", "--zero_stage", "3"});
  EXPECT_TRUE(exists(folder / "three/checkpoint-7/optimizer-00003-of-00003.safetensors"));
  run_ok(into("two") + from("three/checkpoint-7") +
         Words{"--max_steps", "10", "--num_processes", "2", "--pipeline_stages", "2"});
  EXPECT_TRUE(same_run(folder / "two", folder / "three", 2e-4));
}

TEST_F(Resume, KeepsTheLayoutAndTheThreadsThatWereChosen) {
  const Words chosen = {"--device", "sim", "--micro_batch_tokens", "32", "--offload_optimizer"};
  ASSERT_EQ(Process(into("whole") + chosen, {{"OMP_NUM_THREADS", "1"}}).finish().status, 0);
  const Words resume = from("whole/checkpoint-7") + Words{"--device", "sim"};
  EXPECT_TRUE(failed(Process(into("kept") + resume).finish(), 0, {"optimizer on the host", "up to 32 tokens"}));
  EXPECT_TRUE(same_run(folder / "kept", folder / "whole"));
  EXPECT_EQ(read_json_object(folder / "kept/checkpoint-10/burnish_state.json")["layout"]["threads"], 1);
  EXPECT_THAT(run_ok(into("anew") + resume + Words{"--keep_layout", "false"}).err, HasSubstr("up to 1,024 tokens"));
}

TEST_F(Resume, ATemplateThatWritesTheTimeGivesTheSameRowsLater) {
  const Words dated = {
      "--dataset_name",
      folder.write("chats.jsonl", R"({"instruction": "Hi", "output": "Ho"})"),
      "--max_steps",
      "8",
      "--chat_template_path",
      folder.write("t.jinja",
                   "{{ strftime_now('%S') | replace('0', 'o') }}{% for m in messages %}{{ m.content }}{% endfor %}")};
  run_ok(into("whole") + dated);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  run_ok(into("later") + dated + from("whole/checkpoint-7"));
  EXPECT_TRUE(same_run(folder / "later", folder / "whole"));
}

// tests/checkpoints holds what released versions wrote. Those files never change.
TEST_F(Resume, ReadsEveryFormatVersion) {
  const Words options =
      Words{"sft", source_path("tests/checkpoints/job.yaml")} + tiny_at(source_path("tests/checkpoints/model"));
  run_ok(options + Words{"--output_dir", folder / "whole"});
  for (const std::string version : {"version-2", "version-3"}) {
    run_ok(options + Words{"--output_dir", folder / version, "--resume_from_checkpoint",
                           source_path("tests/checkpoints") / version / "checkpoint-3"});
    // The files were written on one kind of processor, and others round differently.
    EXPECT_TRUE(same_run(folder / version, folder / "whole", 1e-4));
  }
}

TEST_F(Resume, KeepsTheArithmeticOfItsCheckpoint) {
  const Words job =
      Words{"sft", source_path("tests/checkpoints/job.yaml")} + tiny_at(source_path("tests/checkpoints/model"));
  const auto into = [&](const char* name) { return job + Words{"--output_dir", folder / name}; };
  run_ok(into("exact"));
  EXPECT_THAT(run_ok(into("rounded") + Words{"--matmul_dtype", "bfloat16"}).err,
              ::testing::HasSubstr("are in bfloat16"));
  EXPECT_FALSE(same_run(folder / "rounded", folder / "exact", 1e-5));
  const Words from_rounded = {"--resume_from_checkpoint", folder / "rounded/checkpoint-3"};
  run_ok(into("resumed") + from_rounded);
  EXPECT_TRUE(same_run(folder / "resumed", folder / "rounded"));
  EXPECT_TRUE(
      failed(run(into("refused") + from_rounded + Words{"--dtype", "float32"}), 2, {"--matmul_dtype bfloat16"}));

  EXPECT_THAT(run_ok(into("plain") + from_rounded + Words{"--kernels", "plain"}).err,
              ::testing::HasSubstr("these kernels multiply in float32"));

  // With the processor's own default.
  ::unsetenv("BURNISH_NO_BF16");
  const bool has_bf16 = cpu_has_bf16();
  run_ok(into("usual"));
  run_ok(into("named") + Words{"--dtype", "float32"});
  run_ok(into("old") + Words{"--resume_from_checkpoint", folder / "exact/checkpoint-3"});
  ::setenv("BURNISH_NO_BF16", "1", /*overwrite=*/1);
  EXPECT_TRUE(same_run(folder / "usual", folder / (has_bf16 ? "rounded" : "exact")));
  for (const char* name : {"named", "old"}) EXPECT_TRUE(same_run(folder / name, folder / "exact")) << name;
}

TEST_F(Resume, ReadsExpertsThatWereWeightsOfTheirOwn) {
  const Path stored = source_path("tests/checkpoints/experts");
  for (const std::string job : {"full", "lora"}) {
    const Words options = Words{"sft", stored / (job + ".yaml")} + tiny_at(stored / "model");
    run_ok(options + Words{"--output_dir", folder / job});
    run_ok(options + Words{"--output_dir", folder / (job + "-resumed"), "--resume_from_checkpoint",
                           stored / job / "checkpoint-3"});
    EXPECT_TRUE(same_run(folder / (job + "-resumed"), folder / job, 1e-4));
  }
}

}  // namespace
}  // namespace burnish::testing
