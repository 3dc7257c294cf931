// A job removes or replaces only what Burnish wrote, and earlier results only once it has saved.

#include <thread>

#include "cli/support/online_job.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

struct OutputFolders : OnlineJobs {
  [[nodiscard]] Words sft(const Words& options = {}) const {
    return Words{"sft", "--output_dir", out, "--overwrite_output_dir", "--max_steps", "2"} + tiny("llama2") + options;
  }

  const Path out = folder / "out";
};

TEST_F(OutputFolders, ADataSetInThemStaysWhateverItsName) {
  const std::string text = read_file(golden_path("models/rows.jsonl"));
  const Path data = folder.write("out/completions.jsonl", text);
  run_ok(sft({"--dataset_name", data, "--use_peft"}));
  run_ok(sft({"--dataset_name", data}));
  run_ok({"merge", "--model_name_or_path", adapter("llama2"), "--output_dir", out, "--overwrite_output_dir"});
  EXPECT_TRUE(failed(run(online("grpo", model("llama2")) + Words{"--output_dir", out, "--overwrite_output_dir"}), 2,
                     {"completions.jsonl, which Burnish did not write"}));
  EXPECT_TRUE(failed(run({"report", tune("grpo", model("llama2"), "run"), "--output", data}), 2, {"is not a report"}));
  EXPECT_EQ(read_file(data), text);
}

TEST_F(OutputFolders, AnEarlierJobsLogStaysWhileItIsTheDataSet) {
  const Path log = tune("grpo", model("llama2"), "out") / "completions.jsonl";
  const std::string text = read_file(log);
  const Words again =
      online("grpo", model("llama2")) + Words{"--output_dir", out, "--overwrite_output_dir", "--dataset_name", log};
  EXPECT_TRUE(failed(run(again), 2, {"would remove", "completions.jsonl"}));
  run_ok(sft({"--dataset_name", log}));
  run_ok(sft());
  EXPECT_EQ(read_file(log), text);
}

TEST_F(OutputFolders, OverwritingLeavesAllThatIsTheUsers) {
  run_ok(sft({"--save_steps", "1", "--max_steps", "3"}));
  const std::vector<Path> mine = {
      folder.write("out/value_model/net.py", "mine"), folder.write("out/checkpoint-1/notes.txt", "mine"),
      folder.write("out/checkpoint-3/scores/a.txt", "mine"), folder.write("out/checkpoint-90/config.json", "mine"),
      folder.write("out/.download.partial", "mine")};
  run_ok(sft({"--save_steps", "1", "--save_total_limit", "1", "--use_peft"}));
  for (const Path& file : mine) EXPECT_EQ(read_file(file), "mine") << file;
  EXPECT_FALSE(exists(out / "checkpoint-3/model.safetensors") || exists(out / "checkpoint-1/burnish_state.json") ||
               exists(out / "config.json"));
  EXPECT_TRUE(exists(out / "checkpoint-2/adapter_config.json"));

  EXPECT_TRUE(failed(run(sft({"--max_steps", "90"})), 2, {"checkpoint-90, which Burnish did not write"}));
  folder.write("out/config.json", "mine");
  EXPECT_TRUE(failed(run(sft()), 2, {"config.json, which Burnish did not write"}));
  EXPECT_EQ(read_file(out / "config.json"), "mine");
}

TEST_F(OutputFolders, AnInputStaysAtAnyDepthAndBehindAnyLink) {
  run_ok(sft());
  const Path deep = changed_model("llama2", Json::object(), out / "checkpoint-2/base");
  EXPECT_TRUE(failed(run(sft({"--model_name_or_path", deep})), 2, {"would remove", "checkpoint-2"}));
  make_folder(folder / "linked");
  for (const char* name : {"config.json", "model.safetensors"}) create_symlink(out / name, folder / "linked" / name);
  EXPECT_TRUE(failed(run(sft({"--model_name_or_path", folder / "linked"})), 2, {"would remove"}));
}

TEST_F(OutputFolders, AJobThatFailsBeforeItsFirstSaveCostsNothing) {
  run_ok(sft({"--save_steps", "1"}));
  const FolderContent before = read_folder(out);
  const Path reward = folder.write("reward.py", "def score(completions, **columns):\n    return misspelt\n");
  const Words job = online("grpo", model("llama2")) + Words{"--output_dir", out, "--overwrite_output_dir"};
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_TRUE(failed(run(job + Words{"--reward_funcs", reward.string() + ":score"}), 1, {"misspelt"}));
  for (const auto& [name, content] : before) {
    if (name == ".burnish_files") continue;
    EXPECT_EQ(read_file(exists(out / "earlier-logs" / name) ? out / "earlier-logs" / name : out / name), content)
        << name;
  }
  run_ok(job);
  EXPECT_FALSE(exists(out / "earlier-logs") || exists(out / "checkpoint-1"));
}

TEST_F(OutputFolders, AfterSuchAJobTheOneBeforeItResumesAndSaysSo) {
  const Path reward = folder.write("reward.py", "def score(completions, **columns):\n    return misspelt\n");
  const Words job = online("grpo", model("llama2")) + Words{"--output_dir", out, "--max_steps", "2"};
  run_ok(job + Words{"--save_steps", "2"});
  EXPECT_EQ(run(job + Words{"--overwrite_output_dir", "--reward_funcs", reward.string() + ":score"}).status, 1);
  EXPECT_THAT(run_ok(job + Words{"--resume_from_checkpoint", "true", "--max_steps", "3"}).err,
              HasSubstr("is of the job before it"));
  EXPECT_EQ(logged(out).back()["step"], 3);
}

TEST_F(OutputFolders, EarlierCheckpointsThatAreKeptAreNeitherPrunedNorResumed) {
  run_ok(sft({"--save_steps", "5", "--max_steps", "10", "--seed", "1"}));
  std::this_thread::sleep_for(std::chrono::seconds(1));
  run_ok(sft({"--keep_earlier_checkpoints", "--save_steps", "1", "--save_total_limit", "1"}));
  EXPECT_TRUE(exists(out / "checkpoint-5") && exists(out / "checkpoint-10") && exists(out / "checkpoint-2"));
  EXPECT_FALSE(exists(out / "checkpoint-1"));
  EXPECT_THAT(run_ok(sft({"--resume_from_checkpoint", "true", "--max_steps", "3"})).err, HasSubstr("after step 2"));
}

TEST_F(OutputFolders, OneWithoutAListIsKnownByItsRunRecord) {
  run_ok(sft({"--use_peft", "--save_only_model"}));
  for (const char* name : {".burnish_files", "burnish_model.json", "checkpoint-2/burnish_model.json"})
    remove(out / name);
  run_ok(sft({"--max_steps", "1"}));
  EXPECT_FALSE(exists(out / "adapter_config.json") || exists(out / "checkpoint-2"));
}

TEST_F(OutputFolders, TheDiskIsCheckedBeforeTheFirstStep) {
  for (const Words& variant : {Words{}, Words{"--use_peft", "--lora_r", "64"}, Words{"--dtype", "bfloat16"}}) {
    const Words job = sft(variant + Words{"--model_name_or_path", model("llama2"), "--json"});
    const Json disk = run_ok(Words{"plan"} + job).lines()[0]["disk"];
    run_ok(job);
    double saved = 0;
    for (const auto& [name, content] : read_folder(out / "checkpoint-2")) saved += static_cast<double>(content.size());
    EXPECT_NEAR(disk["checkpoint_bytes"], saved, 0.15 * saved);
  }
  const Words endless = sft({"--output_dir", folder / "new", "--max_steps", "2000000000", "--save_steps", "1"});
  EXPECT_THAT(run_ok(Words{"plan"} + endless).out, HasSubstr("It does not fit on the disk"));
  EXPECT_TRUE(failed(run(endless), 2, {"the disk is too small", "2,000,000,000 checkpoints", "--save_total_limit"}));
  EXPECT_THAT(run_ok(Words{"plan"} + endless + Words{"--save_total_limit", "2"}).out, HasSubstr("It fits."));
}

}  // namespace
}  // namespace burnish::testing
