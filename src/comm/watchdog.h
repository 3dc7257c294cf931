#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace burnish {

/// Watches transfers that a device runs by itself. When one stalls, the rank's own thread is stuck in a wait for the
/// device, and its heartbeats go on, so only another thread can tell.
class Watchdog {
 public:
  /// The error that the transfers have met, or nothing.
  using FindError = std::function<std::string()>;
  /// Is told once, on the watchdog's thread, what went wrong.
  using OnFailure = std::function<void(const std::string&)>;

  Watchdog(std::chrono::milliseconds timeout, FindError find_error, OnFailure on_failure);

  /// Transfers end in the order in which they are given. Each has the whole timeout from when it is the oldest.
  void watch(std::function<bool()> has_ended);

 private:
  using Clock = std::chrono::steady_clock;

  std::string inspect();

  std::chrono::milliseconds timeout_;
  FindError find_error_;
  std::mutex mutex_;
  std::deque<std::function<bool()>> under_way_;
  Clock::time_point oldest_since_;
  std::jthread thread_;
};

}  // namespace burnish
