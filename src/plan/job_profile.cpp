#include "plan/job_profile.h"

#include <algorithm>

#include "core/error.h"

namespace burnish {

Examples Demand::keep(std::vector<Example> examples) {
  const auto held = std::make_shared<const std::vector<Example>>(std::move(examples));
  const auto pointers = std::make_shared<const std::vector<const Example*>>(pointers_to(*held));
  kept.insert(kept.end(), {held, pointers});
  return *pointers;
}

void Rehearsal::train(const Blueprint& model, Batch batch, Objective::Form form, double times) {
  add(model, {.verb = learns_ ? Errand::Verb::train : Errand::Verb::score, .batch = std::move(batch), .form = form},
      times);
}

void Rehearsal::sample(Examples prompts, size_t samples, const Sampling& sampling, double times) {
  add(policy(), {.verb = Errand::Verb::sample, .batch = {prompts}, .samples = samples, .sampling = &sampling}, times);
}

void Rehearsal::add(const Blueprint& model, Errand errand, double times) {
  errand.model = std::ranges::find(demand_.roles, &model, &Role::blueprint) - demand_.roles.begin();
  require(errand.model < demand_.roles.size(), "an errand is for one of the job's models");
  errand.per_step = per_step_ * times;
  errand.besides = besides_ * times;
  demand_.errands.push_back(std::move(errand));
}

}  // namespace burnish
