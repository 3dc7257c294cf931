#include "ops/kernels/cpu/work_stealing.h"

#include <thread>
#include <utility>

#include <c10/util/ScopeExit.h>

namespace burnish::cpu {

thread_local WorkStealing::Share* WorkStealing::current = nullptr;

void WorkStealing::Share::take_turns(int64_t end) {
  for (int64_t i = next++; i < end; i = next++) (*work)(i);
}

bool WorkStealing::Share::try_to_join() {
  // A thief first has to fetch the block, which pays only if it then gets a few turns.
  constexpr int64_t least_turns = 2;
  if (count - next < least_turns * (thieves + 2)) return false;
  ++thieves;
  if (const int64_t end = count; end > 0) take_turns(end);
  --thieves;
  return true;
}

void stealable_loop(int64_t count, const std::function<void(int64_t)>& work) {
  WorkStealing::Share alone;
  WorkStealing::Share& share = WorkStealing::current != nullptr ? *WorkStealing::current : alone;
  share.work = &work;
  share.next = 0;
  share.count = count;
  const auto close = c10::make_scope_exit([&] {
    share.count = 0;
    while (share.thieves > 0) std::this_thread::yield();
  });
  share.take_turns(count);
}

void WorkStealing::run(int64_t share, const std::function<void()>& work) {
  current = &shares_[share];
  current->is_running = true;
  const auto finish = c10::make_scope_exit([] { std::exchange(current, nullptr)->is_running = false; });
  work();
}

void WorkStealing::steal(int64_t own_share) {
  for (int64_t ahead = 1; ahead < std::ssize(shares_); ++ahead) {
    Share& share = shares_[(own_share + ahead) % std::ssize(shares_)];
    while (share.is_running) {
      if (!share.try_to_join()) std::this_thread::yield();
    }
  }
}

}  // namespace burnish::cpu
