#pragma once

#include <cstdint>
#include <string>

#include "report/console.h"

namespace burnish {

/// Tells the user when steps teach the model nothing: after a few in a row, and again at the end.
class LearningSignal {
 public:
  /// `idle_cause` is a sentence on why this step taught nothing, or empty if it did.
  void add_step(const std::string& idle_cause, Console& console);

  /// A sentence for the job's last line, with a space in front; empty unless most steps taught nothing.
  [[nodiscard]] std::string verdict() const;

 private:
  int64_t steps_ = 0;
  int64_t idle_steps_ = 0;
  int64_t idle_in_a_row_ = 0;
  bool has_warned_ = false;
  std::string cause_;
};

}  // namespace burnish
