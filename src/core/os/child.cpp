#include "core/os/child.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/error.h"

namespace burnish {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

}  // namespace

Environment this_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return environment;
}

Child::Child(Plan plan) : detached_(plan.detached) {
  std::vector<std::string> assignments;
  for (const auto& [name, value] : plan.environment) assignments.push_back(fmt::format("{}={}", name, value));
  const std::vector<char*> words = pointers_to(plan.words);
  const std::vector<char*> variables = pointers_to(assignments);
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int core : plan.cores) CPU_SET(core, &mask);
  // A parent may leave SIGCHLD ignored, and then no status is kept.
  std::signal(SIGCHLD, SIG_DFL);

  const pid_t parent = ::getpid();
  id_ = ::fork();
  if (id_ < 0) {
    throw Error(fmt::format("no process can be started: {}.", std::strerror(errno)), "Lower --num_processes.");
  }
  if (id_ > 0) return;

  // Only system calls are safe from here on. posix_spawn has no way to ask for the first.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(1);
  if (detached_) ::setsid();
  if (!plan.cores.empty()) ::sched_setaffinity(0, sizeof mask, &mask);
  ::dup2(plan.out, STDOUT_FILENO);
  ::dup2(plan.err, STDERR_FILENO);
  for (const int descriptor : plan.shared) ::fcntl(descriptor, F_SETFD, 0);
  ::execve(words[0], words.data(), variables.data());
  ::_exit(127);
}

Child::~Child() {
  if (status_) return;
  if (detached_) ::kill(-id_, SIGKILL);
  signal(SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

void Child::signal(int number) const {
  if (!status_) ::kill(id_, number);
}

std::optional<int> Child::status() {
  if (int status = 0; !status_ && ::waitpid(id_, &status, WNOHANG) == id_) status_ = status;
  return status_;
}

}  // namespace burnish
