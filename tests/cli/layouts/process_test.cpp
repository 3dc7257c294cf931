// The real program, stopped by signals and by kills.

#include "cli/support/process.h"

#include <chrono>
#include <csignal>
#include <thread>

#include "core/random.h"

namespace burnish::testing {
namespace {

struct Stopping : ::testing::Test {
  [[nodiscard]] Words job(const std::string& name, int64_t steps = 1'000'000) const {
    return open_ended_job(folder / name, steps);
  }

  void expect_resumes_to_the_uninterrupted_result() const {
    const int64_t steps = last_checkpoint(folder / "out") + 3;
    EXPECT_THAT(run_ok(job("out", steps)).err, ::testing::HasSubstr("Resuming"));
    run_ok(job("whole", steps));
    EXPECT_TRUE(same_run(folder / "out", folder / "whole"));
  }

  TempFolder folder;
};

TEST_F(Stopping, KillsDuringSavesLeaveTheLastWholeCheckpoint) {
  make_folder(folder / "out");
  for (uint64_t kill = 0; kill < 5; ++kill) {
    const int64_t next = last_checkpoint(folder / "out") + 2;
    // Saving takes most of each step here, so most kills land in a save.
    Process process(job("out") + Words{"--save_steps", "1", "--save_total_limit", "1000"});
    process.await(folder / "out" / ("checkpoint-" + std::to_string(next)));
    std::this_thread::sleep_for(std::chrono::microseconds(RandomKey(0).bits(kill) % 20'000));
    EXPECT_EQ(process.stop(SIGKILL), -SIGKILL);
  }
  folder.write("out/.checkpoint-999999.partial/model.safetensors", "half");
  expect_resumes_to_the_uninterrupted_result();
  EXPECT_FALSE(exists(folder / "out/.checkpoint-999999.partial"));
}

TEST_F(Stopping, SigtermSavesAndExitsWith143) {
  Process process(job("out") + Words{"--save_steps", "2", "--save_only_model"});
  process.await(folder / "out/checkpoint-2");
  EXPECT_TRUE(failed(run(job("out")), 2, {"in use by another job"}));
  EXPECT_EQ(process.stop(SIGTERM), 128 + SIGTERM);
  expect_resumes_to_the_uninterrupted_result();
}

}  // namespace
}  // namespace burnish::testing
