#include "cli/ranks/environment.h"

#include <unistd.h>

#include "support/files.h"

namespace burnish::testing {
namespace {

const Environment batch_script = {{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}, {"SLURM_JOB_ID", "812"}};

Environment with(Environment base, Environment changes) {
  changes.merge(base);
  return changes;
}

const Environment srun_task = with(batch_script, {{"SLURM_PROCID", "3"},
                                                  {"SLURM_STEP_NUM_TASKS", "4"},
                                                  {"SLURM_STEP_NUM_NODES", "2"},
                                                  {"SLURM_STEP_NODELIST", "rack[2,4]-gpu[07-09,12],login"}});

TEST(Assignment, AProcessIsAloneUnlessALauncherStartedSeveral) {
  EXPECT_FALSE(find_assignment({}));
  EXPECT_FALSE(find_assignment(batch_script));
  EXPECT_FALSE(find_assignment({{"WORLD_SIZE", "8"}}));
  EXPECT_FALSE(find_assignment(with(srun_task, {{"RANK", "0"}, {"WORLD_SIZE", "1"}})));
}

TEST(Assignment, ACommandTypedIntoTheTerminalOfSrunIsAlone) {
  const Environment terminal = with(srun_task, {{"SLURM_PROCID", "0"}, {"SLURM_PTY_PORT", "40001"}});
  EXPECT_FALSE(find_assignment(terminal));
  // `srun --pty burnish ...` starts it in every task.
  EXPECT_TRUE(find_assignment(with(terminal, {{"SLURM_TASK_PID", std::to_string(::getpid())}})));
  EXPECT_TRUE(find_assignment(with(terminal, {{"SLURM_PROCID", "1"}})));
}

TEST(Assignment, SlurmsTasksMeetOnTheFirstNodeAndAPortOfTheirStep) {
  const Rendezvous rendezvous = find_assignment(srun_task)->rendezvous_with({});
  EXPECT_EQ(std::tuple(rendezvous.rank, rendezvous.size, rendezvous.host), std::tuple(3, 4, "rack2-gpu07"));
  EXPECT_FALSE(rendezvous.all_on_this_machine);
  EXPECT_NE(find_assignment(with(srun_task, {{"SLURM_STEP_ID", "1"}}))->rendezvous_with({}).port, rendezvous.port);

  const Rendezvous named =
      find_assignment(srun_task)->rendezvous_with({.main_process_ip = "fast", .main_process_port = 5});
  EXPECT_EQ(std::tuple(named.host, named.port), std::tuple("fast", 5));
}

TEST(Assignment, TorchrunsVariablesBeatSlurmsAndTheOptions) {
  const Environment variables = with(srun_task, {{"RANK", "9"},
                                                 {"WORLD_SIZE", "16"},
                                                 {"MASTER_ADDR", "head"},
                                                 {"MASTER_PORT", "77"},
                                                 {"TORCHELASTIC_USE_AGENT_STORE", "True"},
                                                 {"TORCHELASTIC_RESTART_COUNT", "2"}});
  const Rendezvous rendezvous =
      find_assignment(variables)->rendezvous_with({.main_process_ip = "other", .main_process_port = 5});
  EXPECT_EQ(std::tuple(rendezvous.rank, rendezvous.size, rendezvous.host, rendezvous.port),
            std::tuple(9, 16, "head", 77));
  EXPECT_EQ(rendezvous.agent_attempt, "2");
}

TEST(Assignment, VariablesThatMakeNoSenseAreNamed) {
  EXPECT_THAT([] { find_assignment({{"RANK", "2"}, {"WORLD_SIZE", "2"}}); }, refuses("RANK", "from 0 to 1"));
  EXPECT_THAT([] { find_assignment({{"RANK", "0"}, {"WORLD_SIZE", "2x"}}); }, refuses("WORLD_SIZE", "\"2x\""));
  const auto lost = find_assignment({{"RANK", "1"}, {"WORLD_SIZE", "2"}});
  EXPECT_THAT([&] { return lost->rendezvous_with({}); }, refuses("rank 1 of 2", "MASTER_ADDR"));
}

}  // namespace
}  // namespace burnish::testing
