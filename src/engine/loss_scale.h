#pragma once

#include <algorithm>
#include <cstdint>

namespace burnish {

/// Dynamic loss scaling (Micikevicius et al., 2018): the loss is multiplied by a power of two, so that small gradients
/// do not vanish in fp16. A step that overflows is run again at half the scale, so no row is skipped.
class LossScale {
 public:
  explicit LossScale(bool enabled) : most_(enabled ? 65536 : 1), factor_(most_) {}

  [[nodiscard]] double factor() const { return factor_; }
  void restore(double factor) { factor_ = std::clamp(factor, 1.0, most_); }

  /// Returns false when there is no scale left to blame.
  bool lower() {
    if (factor_ <= 1) return false;
    factor_ /= 2;
    return true;
  }

  void after_update(int64_t number) {
    if (number % updates_between_rises == 0) restore(2 * factor_);
  }

 private:
  static constexpr int64_t updates_between_rises = 2000;

  double most_;
  double factor_;
};

}  // namespace burnish
