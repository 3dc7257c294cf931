#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

namespace burnish::cpu {

/// Calls `work(i)` for every i below `count`, and returns when all have ended. Within `WorkStealing::run`, idle threads
/// may make some of the calls, which therefore must not throw, or write to the same memory.
void stealable_loop(int64_t count, const std::function<void(int64_t)>& work);

/// Lets a thread that has finished its own share join the loop that another is in. A product's loop is over the rows
/// for one packed block, so the thief reads that block and packs none of its own.
class WorkStealing {
 public:
  explicit WorkStealing(int64_t shares) : shares_(shares) {}

  /// Does one share's work on this thread.
  void run(int64_t share, const std::function<void()>& work);
  /// Helps with the other shares, from the next one on, until none is running.
  void steal(int64_t own_share);

 private:
  friend void stealable_loop(int64_t count, const std::function<void(int64_t)>& work);

  /// On a cache line of its own, so that its owner counts at no cost while no one else looks.
  struct alignas(64) Share {
    void take_turns(int64_t end);
    /// Returns whether the loop was worth joining.
    bool try_to_join();

    /// Of the present loop. It changes only while `count` is 0 and no thief is in.
    const std::function<void(int64_t)>* work = nullptr;
    std::atomic<int64_t> count = 0;
    std::atomic<int64_t> next = 0;
    std::atomic<int64_t> thieves = 0;
    std::atomic<bool> is_running = false;
  };

  static thread_local Share* current;
  std::vector<Share> shares_;
};

}  // namespace burnish::cpu
