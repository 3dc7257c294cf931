#include "cli/support/process.h"

#include <array>
#include <csignal>
#include <fstream>
#include <thread>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/progress.h"

namespace burnish::testing {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

struct Standing {
  char state = 'Z';
  pid_t parent = 0;
};

Standing standing_of(pid_t process) {
  Standing standing;
  std::ifstream stat(fmt::format("/proc/{}/stat", process));
  stat.ignore(256, ')') >> standing.state >> standing.parent;
  return standing;
}

}  // namespace

Process::Process(const Words& arguments, const Environment& variables) {
  Words words = Words{program_path()} + arguments;
  Environment environment = variables;
  environment.merge(this_environment());
  std::vector<std::string> assignments;
  for (const auto& [name, value] : environment) assignments.push_back(fmt::format("{}={}", name, value));

  std::array<int, 2> ends{};
  require(::pipe2(ends.data(), O_CLOEXEC) == 0, "a pipe opens");
  messages_ = Descriptor(ends[0]);
  const Descriptor writer(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writer.get(), STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&id_, words[0].c_str(), &actions, &attributes, pointers_to(words).data(),
                                pointers_to(assignments).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  require(error == 0, "the program starts");
}

Process::~Process() {
  if (status_) return;
  ::kill(-id_, SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

std::vector<pid_t> Process::ranks() const {
  std::map<int, pid_t> by_rank;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto process = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (process == 0 || standing_of(process).parent != id_) continue;
    std::ifstream variables(entry.path() / "environ");
    for (std::string variable; std::getline(variables, variable, '\0');) {
      if (variable.starts_with("RANK=")) by_rank[std::stoi(variable.substr(5))] = process;
    }
  }
  std::vector<pid_t> ids(by_rank.size());
  std::ranges::transform(by_rank, ids.begin(), [](const auto& entry) { return entry.second; });
  return ids;
}

bool Process::poll() {
  if (int status = 0; !status_ && ::waitpid(id_, &status, WNOHANG) == id_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  for (pollfd ready{messages_.get(), POLLIN}; messages_.is_open() && ::poll(&ready, 1, 0) > 0;) {
    messages_.read_into(said_);
  }
  return status_.has_value();
}

void Process::await(const Path& path) {
  eventually(120, [&] { return exists(path) || poll(); });
  require(exists(path), fmt::format("the program runs until {} exists, but it said:\n{}", path.string(), said_));
}

void Process::await_words(const std::string& words) {
  const auto has_said = [&] { return said_.find(words) != std::string::npos; };
  eventually(120, [&] { return poll() || has_said(); });
  require(has_said(), fmt::format("the program says \"{}\", but it said:\n{}", words, said_));
}

Outcome Process::finish(double seconds) {
  const bool has_ended = eventually(seconds, [&] { return poll(); });
  require(has_ended, fmt::format("the program ends within {} s. It said:\n{}", seconds, said_));
  return {.status = *status_, .err = said_};
}

int Process::stop(int signal) {
  messages_ = Descriptor();
  if (!status_) ::kill(id_, signal);
  return finish().status;
}

bool eventually(double seconds, const std::function<bool()>& condition) {
  for (const Stopwatch stopwatch; stopwatch.seconds() < seconds;) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

bool is_running(pid_t process) { return standing_of(process).state != 'Z'; }

std::string free_port() { return std::to_string(local_end(listen_on(loopback, 0)).port); }

int64_t last_checkpoint(const Path& output) {
  int64_t last = 0;
  for (const auto& entry : std::filesystem::directory_iterator(output)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("checkpoint-")) last = std::max<int64_t>(last, std::stoll(name.substr(11)));
  }
  return last;
}

Words open_ended_job(const Path& output, int64_t steps) {
  return Words{"sft", "--output_dir", output, "--max_steps", std::to_string(steps)} + tiny("llama3") +
         Words{"--batch_size=2", "--learning_rate=0.001", "--lr_scheduler_type=constant", "--logging_steps=1",
               "--val_size=1",   "--eval_steps=1",        "--resume_from_checkpoint=true"};
}

}  // namespace burnish::testing
