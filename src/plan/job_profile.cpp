#include "plan/job_profile.h"

#include <algorithm>

#include "core/error.h"

namespace burnish {

Examples JobProfile::keep(std::vector<Example> examples) {
  const auto held = std::make_shared<const std::vector<Example>>(std::move(examples));
  const auto pointers = std::make_shared<const std::vector<const Example*>>(pointers_to(*held));
  kept.insert(kept.end(), {held, pointers});
  return *pointers;
}

void DryRun::train(const ModelSpec& model, Batch batch, Objective::Form form, double times) {
  add(model,
      {.verb = learns_ ? PlannedCall::Verb::train : PlannedCall::Verb::score, .batch = std::move(batch), .form = form},
      times);
}

void DryRun::sample(Examples prompts, size_t samples, const Sampling& sampling, double times) {
  add(policy(), {.verb = PlannedCall::Verb::sample, .batch = {prompts}, .samples = samples, .sampling = &sampling},
      times);
}

void DryRun::add(const ModelSpec& model, PlannedCall planned, double times) {
  planned.model = std::ranges::find(profile_.models, &model, &PlannedModel::model_spec) - profile_.models.begin();
  require(planned.model < profile_.models.size(), "a call is for one of the job's models");
  planned.per_step = per_step_ * times;
  planned.besides = besides_ * times;
  profile_.calls.push_back(std::move(planned));
}

}  // namespace burnish
