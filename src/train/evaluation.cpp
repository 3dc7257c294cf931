#include "train/evaluation.h"

#include <cmath>

#include <fmt/format.h>

#include "core/strings.h"
#include "report/progress.h"
#include "train/planning/planning.h"
#include "train/reference/precompute.h"

namespace burnish {

Metrics evaluate_models(const Method& method, const Job& job, LoadedModels& models, int64_t steps_done,
                        int64_t total_steps) {
  const Stopwatch stopwatch;
  Evaluator evaluator(models, steps_done, total_steps);
  Metrics metrics;
  const auto run = [&](const Method& one, const Splits& data) {
    if (!data.eval) return;
    for (const auto& [prefix, examples] : evaluation_sets(*data.eval))
      metrics += without_nans(one.clone()->step(evaluator, pointers_to(examples)).metrics, prefix);
  };
  run(method, job.data);
  if (job.task) run(job.task->method, job.task->data);
  return metrics + Metrics{{"eval_runtime", stopwatch.seconds()}};
}

Metrics evaluate_job(const Method& method, Job& job) {
  const Ranks ranks = arrange_ranks(job);
  if (ranks.all.size() > 1) require_same_job(job, job.identity(), ranks);
  const ModelFiles& files = job.model_spec.files;
  job.call.console.note(fmt::format("Evaluating {} on {} of {}.",
                                    files.adapter ? files.adapter->string() : files.base_name,
                                    counted(std::ssize(job.data.eval->rows), "row"), job.data.eval->source));
  job.call.warn_without_effect({"resume_from_checkpoint"}, "eval reads the model that model_name_or_path names");
  job.call.warn_without_effect({"report_to", "plot_loss", "push_to_hub"}, "eval writes nothing");
  const Plan layout = plan_layout(job, method, nullptr, 0, ranks);
  LoadedModels models(job, layout, precompute_reference(job, method, layout, nullptr, 0));
  return evaluate_models(method, job, models);
}

Metrics without_nans(const Metrics& metrics, const std::string& prefix) {
  Metrics kept;
  for (const auto& [name, value] : metrics) {
    if (!std::isnan(value) || name == "loss") kept.add(prefix + name, value);
  }
  return kept;
}

}  // namespace burnish
