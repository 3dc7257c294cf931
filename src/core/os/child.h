#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

namespace burnish {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment this_environment();

/// A child process that cannot outlive this object, nor the thread that started it, even when that is killed.
class Child {
 public:
  struct Plan {
    /// The program's path, then its arguments.
    std::vector<std::string> words;
    Environment environment;
    /// The cores that it may run on; with none, ours.
    std::vector<int> cores;
    /// Its standard output and standard error.
    int out = 1;
    int err = 2;
    /// Further descriptors that it inherits, under the same numbers.
    std::vector<int> shared;
    /// Whether it leads a session of its own. No signal of the terminal then reaches it, and its children end with it.
    bool detached = false;
  };

  /// Throws Error when no process can be made. One whose program cannot be run exits with 127.
  explicit Child(Plan plan);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void signal(int number) const;

  /// Its wait status, once it has ended. Does not block.
  std::optional<int> status();

 private:
  pid_t id_ = 0;
  bool detached_;
  std::optional<int> status_;
};

}  // namespace burnish
