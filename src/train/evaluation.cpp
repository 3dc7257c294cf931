#include "train/evaluation.h"

#include <cmath>

#include <fmt/format.h>

#include "core/strings.h"
#include "report/progress.h"
#include "train/planning/planning.h"
#include "train/reference/precompute.h"

namespace burnish {
namespace {

class Evaluator final : public Executor {
 public:
  Evaluator(LoadedModels& models, const StepContext& context) : models_(models), context_(context) {}

  [[nodiscard]] StepContext context() const override { return context_; }
  std::vector<Completion> sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey key,
                                 Dialogue* dialogue) override {
    return models_.sample(prompts, samples, sampling, key, dialogue);
  }
  Scores score(const Batch& batch, ModelId model, std::optional<RandomKey> dropout_key) override {
    return models_.score(batch, model, dropout_key);
  }
  Metrics forward_backward(const Batch& batch, const Objective& objective, ModelId model) override {
    return models_.engine(model).evaluate(batch, objective);
  }

 private:
  LoadedModels& models_;
  StepContext context_;
};

}  // namespace

Metrics evaluate_rows(const Method& method, LoadedModels& models, const Dataset& rows, int64_t steps_done,
                      int64_t total_steps) {
  const Stopwatch stopwatch;
  Evaluator evaluator(models, {.trains = false, .steps_done = steps_done, .total_steps = total_steps});
  const StepResult result = method.clone()->step(evaluator, pointers_to(examples_of(rows)));
  return without_nans(result.metrics, "eval_") + Metrics{{"eval_runtime", stopwatch.seconds()}};
}

Metrics evaluate_job(const Method& method, Job& job) {
  const Ranks ranks = arrange_ranks(job);
  if (ranks.all.size() > 1) require_same_job(job, job.identity(), ranks);
  const ModelFiles& files = job.model_spec.files;
  job.call.console.note(fmt::format("Evaluating {} on {} of {}.",
                                    files.adapter ? files.adapter->string() : files.base_name,
                                    counted(std::ssize(job.data.eval->rows), "row"), job.data.eval->source));
  job.call.warn_without_effect({"resume_from_checkpoint"}, "eval reads the model that model_name_or_path names");
  job.call.warn_without_effect({"report_to", "plot_loss"}, "eval writes nothing");
  const Plan layout = plan_layout(job, method, nullptr, 0, ranks);
  LoadedModels models(job, layout, precompute_reference(job, method, layout, nullptr, 0));
  return evaluate_rows(method, models, *job.data.eval);
}

Metrics without_nans(const Metrics& metrics, const std::string& prefix) {
  Metrics kept;
  for (const auto& [name, value] : metrics) {
    if (!std::isnan(value) || name == "loss") kept.add(prefix + name, value);
  }
  return kept;
}

}  // namespace burnish
