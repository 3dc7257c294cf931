#include "train/best_model.h"

#include <cmath>
#include <limits>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {

void BestOptions::declare(OptionTable& table) {
  table.option("load_best_model_at_end", load_best_model_at_end,
               "Keep a checkpoint of the best evaluation, and make that the result.");
  table.option(
      "metric_for_best_model", metric_for_best_model,
      "What decides that, and early stopping: by default task_reward if there is a task, and else the loss or an "
      "online method's reward.");
  table.option("greater_is_better", greater_is_better, "When unset, true unless that metric's name ends in loss.");
  table
      .option("early_stopping_patience", patience,
              "Stop after this many evaluations in a row that are no better; 0 never does.")
      .alias("early_stopping_steps")
      .at_least(0);
  table.option("early_stopping_threshold", threshold, "By how much one must beat the best to count as better for that.")
      .at_least(0);
  table.option("loss_watchdog_threshold", watchdog_threshold, "Stop once the training loss stays above this.");
  table
      .option("loss_watchdog_patience", watchdog_patience,
              "For how many steps in a row, counted since the job started or resumed.")
      .at_least(1);
}

Best BestOptions::after(Best best, int64_t step, const Metrics& evaluation, const std::string& usual_metric) const {
  std::string metric = metric_for_best_model.empty() ? usual_metric : metric_for_best_model;
  if (!metric.starts_with("eval_")) metric.insert(0, "eval_");
  const std::optional<double> value = evaluation.find(metric);
  if (!value) {
    std::vector<std::string> names;
    for (const auto& [name, number] : evaluation) names.push_back(name);
    throw InputError(fmt::format("the evaluation has no metric {}.", in_quotes(metric)),
                     fmt::format("Give metric_for_best_model one of {}.", fmt::join(names, ", ")));
  }
  if (best.metric != metric) best = {metric};
  const double sign = greater_is_better.value_or(!metric.ends_with("loss")) ? 1 : -1;
  constexpr double endless = std::numeric_limits<double>::infinity();
  const double gain = !std::isfinite(*value) ? -endless : best.step == 0 ? endless : sign * (*value - best.value);
  const int64_t failures = gain > threshold ? 0 : best.failures + 1;
  return gain > 0 ? Best{metric, step, *value, failures} : Best{metric, best.step, best.value, failures};
}

}  // namespace burnish
