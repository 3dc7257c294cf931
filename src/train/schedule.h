#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/options.h"

namespace burnish {

struct ScheduleOptions {
  double learning_rate = 2e-5;
  std::string type = "linear";
  std::string arguments;
  double warmup_steps = 0;
  double warmup_ratio = 0;

  void declare(OptionTable& table);
};

/// The learning rate of each step, as transformers' schedulers give it.
class Schedule {
 public:
  Schedule(const ScheduleOptions& options, int64_t total_steps);

  /// Steps count from 1. With a warm-up, the first has rate 0.
  [[nodiscard]] double rate(int64_t step) const;

 private:
  double peak_;
  double warmup_ = 0;
  /// From the share of the warm-up that is done to a share of the peak.
  std::function<double(double)> rise_ = std::identity();
  /// From the steps done since the warm-up to a share of the peak.
  std::function<double(double)> decay_;
};

/// A number of steps that transformers lets users give as a share of all steps, when it is below 1.
int64_t as_steps(double count_or_share, int64_t total_steps);

}  // namespace burnish
