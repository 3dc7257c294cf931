#include "train/planning/dry_run.h"

#include <utility>

namespace burnish {
namespace {

Scores placeholder_scores(const Batch& batch) {
  const int64_t count = std::ssize(batch.examples);
  return {at::zeros({count, score_kinds}), {at::ones({count}, at::kLong)}};
}

}  // namespace

std::vector<Completion> DryRun::sample(Examples prompts, size_t samples, const Sampling& sampling, RandomKey /*key*/,
                                       Dialogue* /*dialogue*/) {
  listener_({.verb = PlannedCall::Verb::sample, .batch = {prompts}, .samples = samples, .sampling = &sampling}, times_);
  std::vector<Completion> completions(prompts.size() * samples, {.log_probs = {0}, .ended = true});
  for (size_t i = 0; i < completions.size(); ++i)
    completions[i].tokens.resize(most_new_tokens(*prompts[i / samples], sampling, std::nullopt),
                                 static_cast<TokenId>(i));
  return completions;
}

Scores DryRun::score(const Batch& batch, ModelId model, std::optional<RandomKey> /*dropout_key*/) {
  listener_({.verb = PlannedCall::Verb::score, .model = static_cast<size_t>(model), .batch = batch}, times_);
  return placeholder_scores(batch);
}

Metrics DryRun::forward_backward(const Batch& batch, const Objective& objective, ModelId model) {
  const auto verb = trains_ ? PlannedCall::Verb::train : PlannedCall::Verb::score;
  listener_({.verb = verb, .model = static_cast<size_t>(model), .batch = batch, .form = objective.form}, times_);
  return Metrics{{"loss", 0}} + objective.metrics(placeholder_scores(batch));
}

void DryRun::repeat(int64_t times, const std::function<bool(int64_t index)>& work) {
  const double outer = std::exchange(times_, times_ * static_cast<double>(times));
  if (times > 0) work(0);
  times_ = outer;
}

}  // namespace burnish
