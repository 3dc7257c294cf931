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
  /// The jobs of one method: `kind` is its command, or "tools" for GRPO with them.
  Words job_of(const std::string& kind, const std::string& family) {
    const std::string method = kind == "tools" ? "grpo" : kind;
    const Path base = model(family);
    const bool is_offline = method == "sft" || method == "dpo" || method == "reward" || method == "kto";
    Words words = is_offline ? job(method, base) : online(method, base);
    if (method == "dpo" || method == "reward")
      words = words + Words{"--dataset_name", folder.write("pairs.jsonl", random_pairs(10))};
    if (method == "grpo") words = words + Words{"--num_iterations", "2", "--use_peft"};
    if (method == "distill")
      words =
          words + Words{"--teacher_model_name_or_path", model("mistral"), "--lmbda", "0.7", "--ignore_fields", "label"};
    if (kind == "tools")
      words = words + with_tools(folder / "tokenizer") +
              Words{"--beta", "0.1", "--sync_ref_model", "--ref_model_sync_steps", "3"};
    return words + Words{"--optim",         "adamw", "--learning_rate", "0.003", "--max_steps",        "12",
                         "--logging_steps", "2",     "--save_steps",    "1",     "--save_total_limit", "2",
                         "--val_size",      "2",     "--eval_steps",    "5"};
  }

  /// Six methods, on one rank and on two.
  std::vector<Words> plain_jobs() {
    const std::array methods = {"sft", "dpo", "ppo", "grpo", "distill", "tools"};
    const std::array families = {"gpt2", "llama3", "qwen3", "mixtral", "qwen2", "llama2"};
    std::vector<Words> jobs;
    for (size_t i = 0; i < methods.size(); ++i) {
      const Words words = jobs.emplace_back(job_of(methods[i], families[i]));
      jobs.push_back(words + Words{"--num_processes", "2"} +
                     (i % 2 == 0 ? Words{"--zero_stage", "3"} : Words{"--pipeline_stages", "2"}));
    }
    return jobs;
  }

  /// The first so many families on two ranks that share each row, and the experts where there are any. The methods take
  /// turns, so each also has a family with experts.
  std::vector<Words> mesh_jobs(size_t count) {
    const std::array methods = {"sft", "grpo", "dpo", "reward", "kto", "ppo", "rloo", "distill", "tools"};
    const std::array families = {"qwen3_next", "gpt_oss",       "deepseek_v3", "qwen2_moe", "glm4_moe", "glm4_moe_lite",
                                 "gemma4_moe", "qwen3_5_moe",   "mixtral",     "qwen3_moe", "llama2",   "llama3",
                                 "mistral",    "qwen2",         "qwen3",       "gpt2",      "gemma2",   "gemma3",
                                 "bart",       "gemma3_vision", "phi3",        "phi4",      "smollm3",  "olmo2",
                                 "olmo3",      "granite",       "ministral3",  "qwen3_5",   "lfm2",     "gemma4"};
    constexpr size_t with_experts = 10;
    std::vector<Words> jobs;
    for (size_t i = 0; i < std::min(count, families.size()); ++i) {
      jobs.push_back(job_of(methods[i % methods.size()], families[i]) +
                     Words{"--num_processes", "2", "--context_parallel_size", "2", "--expert_parallel_size",
                           i < with_experts ? "2" : "1"});
    }
    return jobs;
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
  void kill_each(const std::vector<Words>& jobs, int times, uint64_t seed) {
    for (uint64_t kind = 0; kind < jobs.size(); ++kind) {
      const Words& words = jobs[kind];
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
        if (exists(whole / "completions.jsonl")) EXPECT_EQ(completions(folder / "out"), completions(whole));
      }
    }
    std::cout << fmt::format("{} kills, {} of them during a save\n", jobs.size() * times, in_saves);
  }

  int in_saves = 0;
};

TEST_F(Kills, EachJobResumesToTheSameBits) { kill_each(plain_jobs(), 1, 0); }
TEST_F(Kills, SoDoesOneOnAMesh) { kill_each(mesh_jobs(3), 1, 0); }

// ./dev kills runs these two.
TEST_F(Kills, DISABLED_Hundreds) { kill_each(plain_jobs(), 25, 1); }
TEST_F(Kills, DISABLED_HundredsOnMeshes) { kill_each(mesh_jobs(30), 4, 1); }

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
