#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <sys/types.h>

#include "cli/ranks/environment.h"
#include "cli/support/job.h"

namespace burnish::testing {

/// The real program, as the leader of a process group of its own. What is left of that group is killed with it.
class Process {
 public:
  explicit Process(const Words& arguments, const Environment& variables = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t id() const { return id_; }

  /// The processes that it has started, by rank.
  [[nodiscard]] std::vector<pid_t> ranks() const;

  /// Waits until a path exists.
  void await(const Path& path);

  /// Waits until it has said this.
  void await_words(const std::string& words);

  /// Waits for its end, and throws if that takes longer. After a kill, the status is minus the signal.
  Outcome finish(double seconds = 120);

  /// Stops reading its messages, as a `tee` does on Ctrl-C, then sends a signal. Returns the status.
  int stop(int signal);

 private:
  /// Takes in its messages, and returns whether it has ended.
  bool poll();

  Descriptor messages_;
  pid_t id_ = 0;
  std::optional<int> status_;
  std::string said_;
};

/// Whether the condition comes to hold within that time.
bool eventually(double seconds, const std::function<bool()>& condition);

bool is_running(pid_t process);

/// A loopback port that was free a moment ago.
std::string free_port();

int64_t last_checkpoint(const Path& output);

/// A job whose rate is constant and whose every step is logged, so that it may be cut off anywhere and resumed.
Words open_ended_job(const Path& output, int64_t steps = 1'000'000);

}  // namespace burnish::testing
