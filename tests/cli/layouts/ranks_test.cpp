// Jobs of several real processes: how they start, and every way in which they end.

#include <csignal>

#include <sys/stat.h>

#include "cli/support/process.h"

namespace burnish::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::ResultOf;

/// A failure ends the job within this time.
constexpr double promptly = 10;

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

::testing::AssertionResult failed_once(const Outcome& outcome, int status, const Words& parts) {
  if (occurrences(outcome.err, "error:") != 1) return ::testing::AssertionFailure() << outcome.err;
  return failed(outcome, status, parts);
}

struct Ranks : ::testing::Test {
  [[nodiscard]] Words job(const Words& more, int64_t steps = 1'000'000, const std::string& name = "out") const {
    return open_ended_job(folder / name, steps) + more;
  }

  [[nodiscard]] Words on_machine(int machine, int ranks, int64_t steps = 1'000'000) const {
    return job({"--num_processes", std::to_string(ranks), "--num_machines=2", "--machine_rank", std::to_string(machine),
                "--main_process_ip", loopback, "--main_process_port", port},
               steps);
  }

  [[nodiscard]] Environment as_rank(int rank) const {
    return {{"RANK", std::to_string(rank)}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", loopback}, {"MASTER_PORT", port}};
  }

  [[nodiscard]] Environment as_slurm_task(int task) const {
    return {{"SLURM_PROCID", std::to_string(task)},
            {"SLURM_STEP_NUM_TASKS", "2"},
            {"SLURM_STEP_NODELIST", loopback},
            {"MASTER_PORT", port}};
  }

  /// Whether "out" is what our launcher makes of the job on one machine.
  [[nodiscard]] ::testing::AssertionResult equals_plain_run(int ranks, int64_t steps) const {
    run_ok(job({"--num_processes", std::to_string(ranks)}, steps, "plain"));
    return same_run(folder / "out", folder / "plain");
  }

  TempFolder folder;
  std::string port = free_port();
  std::string under_way = "step 2/";
};

TEST_F(Ranks, OnlyOneSpeaks) {
  const Outcome outcome = run_ok(job({"--num_processes=3", "--json", "--tf32"}, 2));
  EXPECT_EQ(outcome.lines().size(), 1);
  EXPECT_EQ(occurrences(outcome.err, "no effect"), 1) << outcome.err;
  EXPECT_EQ(occurrences(outcome.err, "step 1/2  loss"), 1) << outcome.err;
}

TEST_F(Ranks, BadInputReadsAsInOneProcess) {
  const Words bad = job({"--dataset_name", folder.write("rows.jsonl", "{\n")});
  const Outcome outcome = run(bad + Words{"--num_processes=3"});
  EXPECT_TRUE(failed_once(outcome, 2, {"rows.jsonl:1"}));
  EXPECT_EQ(outcome.err, run(bad).err);
}

TEST_F(Ranks, WhatCannotStartIsRefused) {
  EXPECT_TRUE(failed(run(on_machine(0, 3)), 2, {"num_processes is 3", "2 machines"}));
  EXPECT_TRUE(failed(run(on_machine(2, 2)), 2, {"machine_rank is 2"}));
  EXPECT_TRUE(failed(run(job({"--num_processes=2", "--num_machines=2"})), 2, {"--main_process_ip"}));
  EXPECT_TRUE(failed(Process(job({"--num_processes=3"}), as_rank(0)).finish(), 2, {"a launcher has started 2"}));

  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(failed(run(job({"--num_processes=2", "--dataset_name", folder / "pipe"})), 2, {"is a pipe"}));

  const Descriptor taken = listen_on(loopback, std::stoi(port));
  EXPECT_TRUE(failed(run(on_machine(0, 2)), 2, {"port " + port, "--main_process_port"}));
}

TEST_F(Ranks, AKilledRankEndsTheJob) {
  for (const int victim : {0, 2}) {
    Process launcher(job({"--num_processes=3", "--overwrite_output_dir"}));
    launcher.await_words(under_way);
    const std::vector<pid_t> ranks = launcher.ranks();
    ::kill(ranks.at(victim), SIGKILL);
    EXPECT_TRUE(failed_once(launcher.finish(promptly), 1, {fmt::format("rank {} was killed by signal 9", victim)}));
    EXPECT_THAT(ranks, Each(ResultOf(is_running, false)));
  }
}

TEST_F(Ranks, NoneOutlivesAKilledLauncher) {
  Process launcher(job({"--num_processes=2"}));
  launcher.await_words(under_way);
  const std::vector<pid_t> ranks = launcher.ranks();
  ASSERT_EQ(ranks.size(), 2);
  ::kill(launcher.id(), SIGKILL);
  EXPECT_TRUE(eventually(promptly, [&] { return std::ranges::none_of(ranks, is_running); }));
  for (const pid_t rank : ranks) {
    if (is_running(rank)) ::kill(rank, SIGKILL);
  }
}

TEST_F(Ranks, AFrozenRankIsNamedAtTheTimeout) {
  Process launcher(job({"--num_processes=3", "--ddp_timeout=5"}));
  launcher.await_words(under_way);
  const std::vector<pid_t> ranks = launcher.ranks();
  ::kill(ranks.at(1), SIGSTOP);
  EXPECT_TRUE(failed_once(launcher.finish(5 + promptly), 1, {"rank 1 is frozen", "--ddp_timeout"}));
  EXPECT_THAT(ranks, Each(ResultOf(is_running, false)));
}

TEST_F(Ranks, ASignalToTheLauncherOrToAllSavesOnce) {
  for (const auto& [signal, to_all] : {std::pair{SIGINT, true}, {SIGUSR1, false}}) {
    Process launcher(job({"--num_processes=2"}));
    launcher.await_words("  loss ");
    ::kill(to_all ? -launcher.id() : launcher.id(), signal);
    const Outcome outcome = launcher.finish();
    EXPECT_TRUE(failed(outcome, 128 + signal, {"and saved"}));
    EXPECT_EQ(occurrences(outcome.err, "Stopping after this step"), 1) << outcome.err;
    EXPECT_EQ(occurrences(outcome.err, "stopped by signal"), 1) << outcome.err;
  }
  const int64_t steps = last_checkpoint(folder / "out") + 2;
  EXPECT_THAT(run_ok(job({"--num_processes=2"}, steps)).err, HasSubstr("Resuming"));
  EXPECT_TRUE(equals_plain_run(2, steps));
}

TEST_F(Ranks, ASecondSignalStopsAtOnce) {
  Process launcher(job({"--num_processes=2"}));
  launcher.await_words(under_way);
  const std::vector<pid_t> ranks = launcher.ranks();
  // With one rank frozen, the step can never end.
  ::kill(ranks.at(1), SIGSTOP);
  ::kill(launcher.id(), SIGTERM);
  launcher.await_words("Stopping after this step");
  ::kill(launcher.id(), SIGTERM);
  EXPECT_EQ(launcher.finish(promptly).status, 128 + SIGTERM);
  EXPECT_TRUE(eventually(promptly, [&] { return std::ranges::none_of(ranks, is_running); }));
}

TEST_F(Ranks, TwoMachinesTrainAsOne) {
  std::filesystem::copy(golden_path("models/rows.jsonl"), folder / "copy.jsonl");
  Process second(on_machine(1, 4, 3) + Words{"--dataset_name", folder / "copy.jsonl"});
  run_ok(on_machine(0, 4, 3));
  const Outcome outcome = second.finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, IsEmpty());
  EXPECT_TRUE(equals_plain_run(4, 3));
}

TEST_F(Ranks, MachinesMustHoldTheSameOptions) {
  Process second(on_machine(1, 2) + Words{"--seed=7"});
  const Words message = {"error: seed is 42 on rank 0, but 7 on rank 1."};
  EXPECT_TRUE(failed_once(run(on_machine(0, 2)), 2, message));
  EXPECT_TRUE(failed_once(second.finish(promptly), 2, message));
}

TEST_F(Ranks, MachinesMustHoldTheSameModelDataAndCheckpoint) {
  const auto refused = [&](const Words& on_second, const std::string& message) {
    port = free_port();
    Process second(on_machine(1, 2) + on_second);
    return failed_once(run(on_machine(0, 2)), 2, {message}) && failed_once(second.finish(promptly), 2, {message});
  };
  const std::string rows = read_file(golden_path("models/rows.jsonl"));
  EXPECT_TRUE(refused({"--dataset_name", folder.write("more.jsonl", rows + rows)}, "differ in their tokenised rows"));

  const Path model = changed_model("llama3", Json::object(), folder / "model");
  Weights weights = read_weights(model, "model");
  weights["model.norm.weight"] *= 2;
  write_weights(model, "model", weights);
  EXPECT_TRUE(refused({"--model_name_or_path", model}, "differ in their base model"));

  run_ok(job({}, 1));
  EXPECT_TRUE(refused({"--output_dir", folder / "elsewhere"}, "checkpoint-1 is not on the machine of rank 1"));
}

TEST_F(Ranks, OneRanksErrorIsToldOnEveryMachine) {
  Process second(on_machine(1, 2) + Words{"--dataset_name", folder / "absent.jsonl"});
  const Words message = {"error: rank 1: ", "absent.jsonl"};
  EXPECT_TRUE(failed_once(run(on_machine(0, 2)), 2, message));
  EXPECT_TRUE(failed_once(second.finish(promptly), 2, message));
}

TEST_F(Ranks, ADeathIsToldOnEveryMachine) {
  Process first(on_machine(0, 2));
  Process second(on_machine(1, 2));
  first.await_words(under_way);
  ::kill(second.ranks().at(0), SIGKILL);
  EXPECT_TRUE(failed_once(first.finish(promptly), 1, {"rank 1 died"}));
  EXPECT_TRUE(failed_once(second.finish(promptly), 1, {"rank 1 was killed"}));
}

TEST_F(Ranks, TheyRunUnderOtherLaunchers) {
  // One is told in torchrun's way and one in Slurm's.
  Process second(job({}, 3), as_slurm_task(1));
  const Outcome first = Process(job({}, 3), as_rank(0)).finish();
  EXPECT_EQ(first.status, 0) << first.err;
  EXPECT_THAT(second.finish().err, IsEmpty());
  EXPECT_TRUE(equals_plain_run(2, 3));
}

TEST_F(Ranks, ATaskForEachMachineStartsItsRanks) {
  const Words words = job({"--num_processes=4", "--num_machines=2"});
  Process first(words, as_slurm_task(0));
  const Process second(words, as_slurm_task(1));
  first.await_words(under_way);
  EXPECT_EQ(first.ranks().size(), 2);
  EXPECT_EQ(second.ranks().size(), 2);
}

TEST_F(Ranks, UnderAnotherLauncherRank1SpeaksForADeadRank0) {
  Process first(job({}), as_rank(0));
  Process second(job({}), as_rank(1));
  first.await_words(under_way);
  first.stop(SIGKILL);
  const Outcome outcome = second.finish(promptly);
  EXPECT_TRUE(failed_once(outcome, 1, {"rank 0 died"}));
  EXPECT_THAT(outcome.err, Not(HasSubstr("connection")));
}

}  // namespace
}  // namespace burnish::testing
