#include "train/planning/profiling.h"

#include <algorithm>
#include <queue>

#include "train/planning/imagined_rows.h"

namespace burnish {
namespace {

using Indices = std::vector<int64_t>;

/// A plan takes no longer for a larger job.
constexpr int64_t most_steps = 16;
constexpr int64_t most_tokens = 1 << 20;
constexpr int64_t most_evaluation_rows = 256;

int64_t tokens_in(const Row& row) {
  int64_t tokens = 0;
  for (const Example& example : row) tokens += example.total_length();
  return tokens;
}

Indices longest_first(const Dataset& data, int64_t count) {
  // The shortest of them is on top, and of equals the latest.
  std::priority_queue<std::pair<int64_t, int64_t>> longest;
  for (int64_t i = 0; i < data.rows.size(); ++i) {
    longest.emplace(-tokens_in(data.rows[i]), i);
    if (std::ssize(longest) > count) longest.pop();
  }
  Indices rows(longest.size());
  for (; !longest.empty(); longest.pop()) rows[longest.size() - 1] = longest.top().second;
  return rows;
}

/// Goes round again when the rows run out.
Indices run_of(const Indices& order, int64_t first, int64_t count) {
  Indices rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = order[(first + i) % std::ssize(order)];
  return rows;
}

void list_step_calls(const Dataset& data, const Method& method, StepPlan& steps, int64_t done, JobProfile& profile) {
  const bool is_sample = data.thinning > 1;
  const auto size = static_cast<int64_t>(std::min(static_cast<double>(steps.rows_per_step()), data.estimated_rows()));
  const int64_t tokens = std::max<int64_t>(size * (data.token_count() / std::ssize(data.rows)), 1);
  const int64_t left = steps.total_steps() - done;
  const int64_t count = std::min({left, most_steps, std::max<int64_t>(most_tokens / tokens, 1),
                                  is_sample ? (std::ssize(data.rows) + size - 1) / size : left});
  const auto list_calls = [&](const Indices& rows, double per_step) {
    DryRun dry_run(profile, /*learns=*/true, per_step);
    method.list_calls(profile.keep(examples_of(data, rows)), dry_run);
  };
  const Indices order = is_sample ? RandomKey(0).permutation(std::ssize(data.rows)) : Indices();
  for (int64_t i = 0; i < count; ++i)
    list_calls(is_sample ? run_of(order, i * size, size) : steps.rows_of(done + 1 + i), 1 / static_cast<double>(count));
  if (is_sample || count < left) list_calls(run_of(longest_first(data, size), 0, size), 0);
}

void list_evaluation_calls(const Dataset& data, const Method& method, double times, JobProfile& profile) {
  const Indices order = longest_first(data, data.rows.size());
  Indices rows(std::min(std::ssize(order), most_evaluation_rows));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = order[i * order.size() / rows.size()];
  DryRun dry_run(profile, /*learns=*/false, 0, times * data.estimated_rows() / static_cast<double>(rows.size()));
  method.list_calls(profile.keep(examples_of(data, rows)), dry_run);
}

double evaluations(const TrainingOptions& options, const StepPlan& steps, int64_t done) {
  return std::max(options.evaluation.count_after(done, steps), 1.0) + (options.eval_on_start && done == 0 ? 1 : 0);
}

}  // namespace

std::vector<const ModelSpec*> models_of(const Method& method) {
  std::vector<const ModelSpec*> models = method.other_models();
  if (method.reference) models.push_back(&method.reference->model_spec());
  return models;
}

JobProfile profile_of(const Job& job, const Method& method, StepPlan* steps, int64_t done) {
  const TrainingOptions& options = job.options;
  JobProfile profile{options.runtime, options.placement, options.optimizer, options.engine, {{&job.model_spec}}};
  for (const ModelSpec* other : method.other_models()) profile.models.push_back({other});
  if (const Reference* reference = method.reference.get())
    profile.models.push_back({&reference->model_spec(), !job.is_online, reference->is_precomputed()});

  if (steps == nullptr) {
    profile.steps = 0;
  } else if (job.is_open_loop()) {
    const auto prompts =
        std::make_shared<const Dataset>(imagine_rows(RowKind::plain, /*are_prompts=*/true, 256, job.model_spec.config));
    profile.kept.push_back(prompts);
    list_step_calls(*prompts, method, *steps, done, profile);
  } else {
    list_step_calls(job.data.train, method, *steps, done, profile);
    if (!job.assumed || job.assumed->has_rows || steps->is_limited()) profile.steps = steps->total_steps() - done;
  }
  if (job.data.eval)
    list_evaluation_calls(*job.data.eval, method, steps != nullptr ? evaluations(options, *steps, done) : 1, profile);
  return profile;
}

}  // namespace burnish
