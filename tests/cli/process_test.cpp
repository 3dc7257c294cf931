// The real program, stopped by signals and by kills.

#include <chrono>
#include <csignal>
#include <thread>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/job.h"
#include "core/random.h"

namespace burnish::testing {
namespace {

class Process {
 public:
  explicit Process(const Words& arguments) {
    Words words = Words{program_path()} + arguments;
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    require(::pipe2(messages_.data(), O_CLOEXEC) == 0, "a pipe opens");
    posix_spawn_file_actions_adddup2(&actions, messages_[1], STDERR_FILENO);
    const int error = posix_spawn(&id_, pointers[0], &actions, nullptr, pointers.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    ::close(messages_[1]);
    require(error == 0, "the program starts");
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { stop(SIGKILL); }

  /// Waits until a path exists.
  void await(const Path& path) {
    while (!exists(path)) {
      require(!reaped(WNOHANG), "the program runs until " + path.string() + " exists");
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }

  /// Stops reading its messages, as a `tee` does on Ctrl-C, then sends a signal. Returns the wait status.
  int stop(int signal) {
    ::close(std::exchange(messages_[0], -1));
    if (id_ != 0) ::kill(id_, signal);
    reaped(0);
    return status_;
  }

 private:
  bool reaped(int flags) {
    if (id_ != 0 && ::waitpid(id_, &status_, flags) == id_) id_ = 0;
    return id_ == 0;
  }

  std::array<int, 2> messages_{};
  pid_t id_ = 0;
  int status_ = 0;
};

int64_t last_checkpoint(const Path& output) {
  int64_t last = 0;
  for (const auto& entry : std::filesystem::directory_iterator(output)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("checkpoint-")) last = std::max<int64_t>(last, std::stoll(name.substr(11)));
  }
  return last;
}

struct Stopping : ::testing::Test {
  /// The rate is constant and each step is logged, so that the job may be cut off anywhere.
  [[nodiscard]] Words job(const std::string& name, int64_t steps = 1'000'000) const {
    return Words{"sft"} + tiny("llama3") +
           Words{"--output_dir",
                 folder / name,
                 "--max_steps",
                 std::to_string(steps),
                 "--per_device_train_batch_size",
                 "2",
                 "--learning_rate",
                 "0.001",
                 "--lr_scheduler_type",
                 "constant",
                 "--logging_steps",
                 "1",
                 "--val_size",
                 "1",
                 "--eval_steps",
                 "1",
                 "--resume_from_checkpoint",
                 "true"};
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
    Process process(job("out") + Words{"--save_steps", "1"});
    process.await(folder / "out" / ("checkpoint-" + std::to_string(next)));
    std::this_thread::sleep_for(std::chrono::microseconds(RandomKey(0).bits(kill) % 20'000));
    EXPECT_TRUE(WIFSIGNALED(process.stop(SIGKILL)));
  }
  folder.write("out/.checkpoint-999999.partial/model.safetensors", "half");
  expect_resumes_to_the_uninterrupted_result();
  EXPECT_FALSE(exists(folder / "out/.checkpoint-999999.partial"));
}

TEST_F(Stopping, SigtermSavesAndExitsWith143) {
  Process process(job("out") + Words{"--save_steps", "2", "--save_only_model"});
  process.await(folder / "out/checkpoint-2");
  EXPECT_TRUE(failed(run(job("out")), 2, {"in use by another job"}));
  const int status = process.stop(SIGTERM);
  EXPECT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), 128 + SIGTERM);
  expect_resumes_to_the_uninterrupted_result();
}

}  // namespace
}  // namespace burnish::testing
