#pragma once

#include <optional>
#include <string>

#include "core/metrics.h"
#include "core/options.h"

namespace burnish {

/// The best evaluation so far.
struct Best {
  /// With "eval_" in front.
  std::string metric;
  /// 0 before the first.
  int64_t step = 0;
  double value = 0;
  /// The evaluations in a row that have not beaten it by the threshold.
  int64_t failures = 0;
};

/// Which model is the result, and when to stop early. The meanings are transformers'.
struct BestOptions {
  bool load_best_model_at_end = false;
  std::string metric_for_best_model;
  std::optional<bool> greater_is_better;
  int64_t patience = 0;
  double threshold = 0;
  /// Axolotl's guard against a job that has diverged.
  std::optional<double> watchdog_threshold;
  int64_t watchdog_patience = 3;
  /// No option: whether something else needs to know the best.
  bool is_tracked = false;

  void declare(OptionTable& table);
  [[nodiscard]] bool is_wanted() const { return load_best_model_at_end || patience > 0 || is_tracked; }
  [[nodiscard]] bool is_out_of_patience(const Best& best) const { return patience > 0 && best.failures >= patience; }

  /// `usual_metric` stands in for one that is not named. Throws InputError when the evaluation has no such metric.
  [[nodiscard]] Best after(Best best, int64_t step, const Metrics& evaluation, const std::string& usual_metric) const;
};

}  // namespace burnish
