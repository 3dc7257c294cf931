#pragma once

#include <cstdint>
#include <vector>

#include "core/options.h"

namespace burnish {

struct StepOptions {
  int64_t batch_size = 8;
  int64_t accumulation = 1;
  double epochs = 3;
  int64_t max_steps = -1;
  bool shuffled = true;
  bool drop_last = false;
  /// No options: how many steps in turn take the same rows, and whether "batch_size" is another name for the first.
  int64_t repeats = 1;
  bool takes_batch_size = true;

  void declare(OptionTable& table);
  [[nodiscard]] int64_t rows_per_step() const { return batch_size * accumulation; }
};

/// Which rows each optimizer step takes: a pure function of the options, the seed and the step's number, so that a
/// resume needs to know nothing else. An epoch takes each row once, and its last step may be short.
class StepPlan {
 public:
  StepPlan(const StepOptions& options, int64_t rows, uint64_t seed);

  [[nodiscard]] int64_t total_steps() const { return total_steps_; }
  /// Whether max_steps sets that, and not the rows.
  [[nodiscard]] bool is_limited() const { return options_.max_steps > 0; }
  [[nodiscard]] int64_t rows_per_step() const { return options_.rows_per_step(); }
  [[nodiscard]] int64_t repeats() const { return options_.repeats; }

  /// Steps count from 1.
  [[nodiscard]] std::vector<int64_t> rows_of(int64_t step);
  [[nodiscard]] double epochs_after(int64_t step) const;
  [[nodiscard]] bool ends_epoch(int64_t step) const { return step % steps_per_epoch_ == 0; }

 private:
  StepOptions options_;
  int64_t rows_;
  uint64_t seed_;
  int64_t steps_per_epoch_;
  int64_t total_steps_;
  int64_t ordered_epoch_ = -1;
  std::vector<int64_t> order_;
};

}  // namespace burnish
