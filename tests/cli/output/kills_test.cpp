// Jobs that are killed at any moment, and must come to the result of one that was not.

#include <csignal>
#include <thread>

#include <fmt/format.h>
#include <sys/resource.h>

#include "cli/support/online_job.h"
#include "cli/support/process.h"
#include "core/random.h"
#include "report/progress.h"

namespace burnish::testing {
namespace {

using ::testing::HasSubstr;

struct Kills : OnlineJobs {
  static constexpr uint64_t methods = 6;

  /// One of twelve jobs: six methods, on one rank or on two.
  Words job_of(uint64_t kind) {
    const std::string method = std::array{"sft", "dpo", "ppo", "grpo", "distill", "grpo"}[kind % methods];
    const Path base = model(std::array{"gpt2", "llama3", "qwen3", "mixtral", "qwen2", "llama2"}[kind % methods]);
    Words words = method == "sft" || method == "dpo" ? job(method, base) : online(method, base);
    if (method == "dpo") words = words + Words{"--dataset_name", folder.write("pairs.jsonl", random_pairs(10))};
    if (method == "grpo") words = words + Words{"--num_iterations", "2", "--use_peft"};
    if (method == "distill")
      words =
          words + Words{"--teacher_model_name_or_path", model("mistral"), "--lmbda", "0.7", "--ignore_fields", "label"};
    if (kind % methods == 5)
      words = words + with_tools(folder / "tokenizer") +
              Words{"--beta", "0.1", "--sync_ref_model", "--ref_model_sync_steps", "3"};
    const bool shards = kind % methods % 2 == 0;
    if (kind >= methods)
      words = words + Words{"--num_processes", "2", shards ? "--zero_stage" : "--pipeline_stages", shards ? "3" : "2"};
    return words + Words{"--optim",         "adamw", "--learning_rate", "0.003", "--max_steps",        "12",
                         "--logging_steps", "2",     "--save_steps",    "1",     "--save_total_limit", "2",
                         "--val_size",      "2",     "--eval_steps",    "5"};
  }

  /// Returns whether the kill came before the end. It hits all processes, or the launcher, or one rank.
  bool kill_at(const Words& words, double seconds, uint64_t choice) {
    Process process(words + Words{"--resume_from_checkpoint", "true"});
    process.await_words("Training ");
    const std::vector<pid_t> ranks = process.ranks();
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    ::kill(ranks.size() == 2 && choice % 4 < 2 ? ranks[choice % 2]
           : choice % 2 == 0                   ? -process.id()
                                               : process.id(),
           SIGKILL);
    const Outcome outcome = process.finish();
    EXPECT_TRUE(eventually(10, [&] { return std::ranges::none_of(ranks, is_running); }));
    EXPECT_TRUE(outcome.status <= 0 || outcome.err.find("killed by signal 9") != std::string::npos) << outcome.err;
    const auto is_staged = [](const auto& entry) { return is_partial(entry.path()); };
    if (outcome.status != 0 && std::ranges::any_of(std::filesystem::directory_iterator(folder / "out"), is_staged))
      ++in_saves;
    return outcome.status != 0;
  }

  /// Kills each of the jobs this often, up to twice in one run.
  void kill_each(int times, uint64_t seed) {
    for (uint64_t kind = 0; kind < 2 * methods; ++kind) {
      const Words words = job_of(kind);
      const Path whole = folder / fmt::format("whole-{}", kind);
      Process uninterrupted(words + Words{"--output_dir", whole});
      uninterrupted.await_words("Training ");
      const Stopwatch stopwatch;
      ASSERT_EQ(uninterrupted.finish().status, 0);
      const double seconds = stopwatch.seconds();

      for (int kills = 0, trial = 0; kills < times; ++trial) {
        const RandomKey key = RandomKey(seed).with(kind).with(trial);
        std::filesystem::remove_all(folder / "out");
        for (int i = 0; i < 2 && kills < times; ++i)
          kills += kill_at(words, seconds * key.uniform(i) / (1 + i), key.bits(i + 2)) ? 1 : 0;
        const Outcome last_try = Process(words + Words{"--resume_from_checkpoint", "true"}).finish();
        ASSERT_EQ(last_try.status, 0) << last_try.err;
        EXPECT_TRUE(same_run(folder / "out", whole)) << "job " << kind << ", trial " << trial;
        if (kind % methods >= 2) EXPECT_EQ(completions(folder / "out"), completions(whole));
      }
    }
    std::cout << fmt::format("{} kills, {} of them during a save\n", 2 * methods * times, in_saves);
  }

  int in_saves = 0;
};

TEST_F(Kills, EachJobResumesToTheSameBits) { kill_each(1, 0); }

// ./dev kills runs this one.
TEST_F(Kills, DISABLED_Hundreds) { kill_each(25, 1); }

struct Restarts : SftJobs {
  [[nodiscard]] Words job(const std::string& name, const std::string& ranks) const {
    return open_ended_job(folder / name, 150) + Words{"--num_processes", ranks, "--save_steps", "10"};
  }
};

TEST_F(Restarts, AJobGoesOnByItselfAfterARankDies) {
  for (const std::string ranks : {"1", "2"}) {
    ASSERT_EQ(Process(job("whole" + ranks, ranks)).finish().status, 0);
    Process process(job("out" + ranks, ranks) + Words{"--max_restarts", "1", "--resume_from_checkpoint", "false"});
    process.await(folder / ("out" + ranks) / "checkpoint-10");
    ::kill(process.ranks().back(), SIGKILL);
    const Outcome outcome = process.finish();
    EXPECT_TRUE(failed(outcome, 0, {"killed by signal 9", "restart 1 of 1", "Resuming after step"}));
    EXPECT_TRUE(same_run(folder / ("out" + ranks), folder / ("whole" + ranks)));
    EXPECT_FALSE(exists(folder / ("out" + ranks) / ".launch"));
  }
}

TEST_F(Restarts, TheyRunOutAndNeverTakeAnotherJobsCheckpoint) {
  run_ok(job("out", "1") + Words{"--max_steps", "10"});
  const Words anew = job("out", "1") + Words{"--resume_from_checkpoint", "false"};
  EXPECT_TRUE(failed(Process(anew + Words{"--max_restarts", "3"}).finish(), 2, {"already holds"}));

  Process process(
      anew + Words{"--max_steps", "100000", "--max_restarts", "1", "--overwrite_output_dir", "--save_strategy", "no"});
  for (int death = 0; death < 2; ++death) {
    ASSERT_TRUE(eventually(30, [&] { return !process.ranks().empty(); }));
    ::kill(process.ranks().at(0), SIGKILL);
    if (death == 0) process.await_words("Micro-batches");
  }
  const Outcome outcome = process.finish();
  EXPECT_TRUE(failed(outcome, 1, {"restart 1 of 1", "error: rank 0 was killed"}));
  EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("Resuming")));
}

TEST_F(Restarts, AFullDiskLeavesEarlierCheckpointsWhole) {
  const Words words = job("out", "1") + Words{"--save_total_limit", "1", "--resume_from_checkpoint", "true"};
  run_ok(words + Words{"--max_steps", "10"});
  // A limit on the size of files fails a write as a full disk does, and needs no root.
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight{std::filesystem::file_size(folder / "out/checkpoint-10/optimizer.safetensors") - 1,
                     before.rlim_max};
  ::setrlimit(RLIMIT_FSIZE, &tight);
  Process process(words);
  ::setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_TRUE(failed(process.finish(), 1, {"optimizer.safetensors", "cannot be written"}));
  EXPECT_EQ(last_checkpoint(folder / "out"), 10);
  EXPECT_THAT(run_ok(words + Words{"--max_steps", "11"}).err, HasSubstr("Resuming after step 10"));
}

}  // namespace
}  // namespace burnish::testing
