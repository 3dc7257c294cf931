#pragma once

#include <cmath>
#include <cstdint>
#include <span>

// What the scores of some rows say of all such rows. A score that is NaN does not count.

namespace burnish {

struct MeanEstimate {
  int64_t rows = 0;
  double mean = NAN;
  /// NaN for fewer than two rows.
  double standard_error = NAN;
};

MeanEstimate estimate_mean(std::span<const double> scores);

/// By how much one model beats another on the same rows.
struct PairedDifference {
  /// With fewer, the interval is not to be trusted.
  static constexpr int64_t least_rows = 10;

  MeanEstimate gain;
  /// A 95% confidence interval.
  double low = NAN;
  double high = NAN;
  int64_t better_rows = 0;
  int64_t worse_rows = 0;

  [[nodiscard]] bool is_clear() const { return gain.rows >= least_rows && (low > 0 || high < 0); }
  /// About how many rows would show a true difference of this size four times in five. NaN if it is zero.
  [[nodiscard]] double rows_needed() const;
};

/// The interval is Student's. Where all scores are 0 or 1 that is too narrow, and it is Agresti and Min's (2005).
PairedDifference estimate_difference(std::span<const double> first, std::span<const double> second);

/// The chance that `k` of a row's samples include one that passes (Chen et al., 2021).
double pass_at(int64_t k, int64_t passed, int64_t samples);

}  // namespace burnish
