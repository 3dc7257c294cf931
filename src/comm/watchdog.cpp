#include "comm/watchdog.h"

#include <fmt/format.h>

namespace burnish {

Watchdog::Watchdog(std::chrono::milliseconds timeout, FindError find_error, OnFailure on_failure)
    : timeout_(timeout),
      find_error_(std::move(find_error)),
      thread_([this, on_failure = std::move(on_failure)](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
          if (const std::string failure = inspect(); !failure.empty()) return on_failure(failure);
        }
      }) {}

void Watchdog::watch(std::function<bool()> has_ended) {
  const std::scoped_lock lock(mutex_);
  if (under_way_.empty()) oldest_since_ = Clock::now();
  under_way_.push_back(std::move(has_ended));
}

std::string Watchdog::inspect() {
  if (std::string error = find_error_(); !error.empty()) return error;
  const std::scoped_lock lock(mutex_);
  for (; !under_way_.empty() && under_way_.front()(); under_way_.pop_front()) oldest_since_ = Clock::now();
  if (under_way_.empty() || Clock::now() - oldest_since_ < timeout_) return {};
  return fmt::format("a transfer has not ended within {:g} s", std::chrono::duration<double>(timeout_).count());
}

}  // namespace burnish
