#include "train/learning_signal.h"

#include <utility>

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {

void LearningSignal::add_step(const std::string& idle_cause, Console& console) {
  constexpr int64_t patience = 3;
  ++steps_;
  idle_in_a_row_ = idle_cause.empty() ? 0 : idle_in_a_row_ + 1;
  if (idle_cause.empty()) return;
  ++idle_steps_;
  cause_ = idle_cause;
  if (idle_in_a_row_ == patience && !std::exchange(has_warned_, true))
    console.warn(fmt::format("the last {} steps had no learning signal.\n{}", patience, cause_));
}

std::string LearningSignal::verdict() const {
  if (2 * idle_steps_ <= steps_) return "";
  if (idle_steps_ == steps_) return fmt::format(" No step had a learning signal. {}", cause_);
  return fmt::format(" {} of {} had no learning signal. {}", with_commas(idle_steps_), counted(steps_, "step"), cause_);
}

}  // namespace burnish
