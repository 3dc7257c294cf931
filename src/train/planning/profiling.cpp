#include "train/planning/profiling.h"

#include <algorithm>
#include <queue>
#include <string_view>
#include <unordered_map>

#include "train/planning/dry_run.h"

namespace burnish {
namespace {

using Indices = std::vector<int64_t>;

/// A plan takes no longer for a larger job.
constexpr int64_t most_steps = 16;
constexpr int64_t most_tokens = 1 << 20;
constexpr int64_t most_evaluation_rows = 256;

/// Adds the calls of a method's steps to a profile.
class Profiler {
 public:
  Profiler(const Method& method, JobProfile& profile) : method_(method), profile_(profile) {}

  /// When `repeats` steps in turn take the same rows, the second stands for all that follow it.
  void add_steps(const std::vector<Example>& examples, int64_t repeats, double per_step) {
    const std::unique_ptr<Method> method = method_.clone();
    const double first = per_step / static_cast<double>(repeats);
    add(*method, examples, /*trains=*/true, first, 0);
    if (repeats > 1) add(*method, examples, /*trains=*/true, per_step - first, 0);
  }

  void add_evaluation(const std::vector<Example>& examples, double times) {
    add(*method_.clone(), examples, /*trains=*/false, 0, times);
  }

 private:
  void add(Method& method, const std::vector<Example>& examples, bool trains, double per_step, double besides) {
    DryRun run(trains, [&](PlannedCall call, double times) {
      call.per_step = per_step * times;
      call.besides = besides * times;
      std::vector<const Example*> kept;
      for (const Example* example : call.batch.examples) kept.push_back(copy_of(*example));
      call.batch.examples = profile_.hold(std::move(kept));
      if (call.sampling != nullptr) call.sampling = &profile_.hold(*call.sampling);
      profile_.calls.push_back(std::move(call));
    });
    method.step(run, pointers_to(examples));
  }

  /// Several calls take the same rollouts, which may be long, so they share one copy.
  const Example* copy_of(const Example& example) {
    const std::span bytes = std::as_bytes(std::span(example.tokens));
    const Example*& copy =
        copies_[std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()})];
    if (copy == nullptr || *copy != example) copy = &profile_.hold(example);
    return copy;
  }

  const Method& method_;
  JobProfile& profile_;
  std::unordered_map<size_t, const Example*> copies_;
};

Indices longest_first(const Dataset& data, int64_t count) {
  // The shortest of them is on top, and of equals the latest.
  std::priority_queue<std::pair<int64_t, int64_t>> longest;
  for (int64_t i = 0; i < data.rows.size(); ++i) {
    longest.emplace(-tokens_in(pointers_to(data.rows[i])), i);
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

/// A row that comes again stands for another one, so it starts differently, and shares no tokens with its first use.
std::vector<Example> distinct_examples(const Dataset& data, const Indices& rows) {
  std::unordered_map<int64_t, TokenId> uses;
  std::vector<Example> examples;
  for (const int64_t index : rows) {
    const TokenId lap = uses[index]++;
    for (const Example& example : data.rows[index]) examples.emplace_back(example).tokens.at(0) -= 2 * lap;
  }
  return examples;
}

void profile_steps(const Dataset& data, StepPlan& steps, int64_t done, Profiler& profiler) {
  const bool is_sample = data.thinning > 1;
  const auto size = static_cast<int64_t>(std::min(static_cast<double>(steps.rows_per_step()), data.estimated_rows()));
  const int64_t tokens = std::max<int64_t>(size * (data.token_count() / std::ssize(data.rows)), 1);
  const int64_t left = steps.total_steps() - done;
  const int64_t count = std::min({left, most_steps, std::max<int64_t>(most_tokens / tokens, 1),
                                  is_sample ? (std::ssize(data.rows) + size - 1) / size : left});
  const auto add = [&](const Indices& rows, double per_step) {
    profiler.add_steps(is_sample ? distinct_examples(data, rows) : examples_of(data, rows), steps.repeats(), per_step);
  };
  const Indices order = is_sample ? RandomKey(0).permutation(std::ssize(data.rows)) : Indices();
  for (int64_t i = 0; i < count; ++i)
    add(is_sample ? run_of(order, i * size, size) : steps.rows_of(done + 1 + i), 1 / static_cast<double>(count));
  if (is_sample || count < left) add(run_of(longest_first(data, size), 0, size), 0);
}

void profile_evaluation(const Dataset& data, double times, Profiler& profiler) {
  const Indices order = longest_first(data, data.rows.size());
  Indices rows(std::min(std::ssize(order), most_evaluation_rows));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = order[i * order.size() / rows.size()];
  profiler.add_evaluation(examples_of(data, rows), times * data.estimated_rows() / static_cast<double>(rows.size()));
}

double evaluations(const TrainingOptions& options, const StepPlan& steps, int64_t done) {
  return std::max(options.evaluation.count_after(done, steps), 1.0) + (options.eval_on_start && done == 0 ? 1 : 0);
}

}  // namespace

Dataset placeholder_rows(RowKind kind, bool are_prompts, int64_t length, const DecoderConfig& config) {
  length = std::max<int64_t>(std::min(length, config.position_limit().value_or(length)), 2);
  const auto example = [&](TokenId token) {
    Example made{.tokens = std::vector<TokenId>(config.encoder && are_prompts ? 1 : length, token)};
    made.is_target.resize(made.tokens.size(), are_prompts ? 0 : 1);
    made.is_target[0] = 0;
    if (config.encoder) made.side_input.tokens.resize(length, token);
    return made;
  };
  // Neighbours differ, or they would share their tokens.
  std::vector<Row> rows;
  for (const TokenId token : {0, 1}) {
    rows.push_back({example(token)});
    if (kind == RowKind::pair) rows.back().push_back(example(1 - token));
  }
  return {.rows = Rows(rows), .thinning = 1 << 30};
}

JobProfile profile_of(const Job& job, const Method& method, StepPlan* steps, int64_t done) {
  const TrainingOptions& options = job.options;
  JobProfile profile{options.runtime, options.placement, options.optimizer, options.engine, {{&job.model_spec}}};
  for (const OtherModel& other : job.other_models)
    profile.models.push_back({&other.spec, &other == job.reference() && !job.is_online, other.is_precomputed,
                              other.role == OtherModel::Role::teacher});

  Profiler profiler(method, profile);
  if (steps == nullptr) {
    profile.steps = 0;
  } else if (job.is_open_loop()) {
    const Method::Traits traits = method.traits();
    const int64_t length = traits.is_online ? 256 : method.row_source().length.value_or(1024);
    profile_steps(placeholder_rows(traits.rows, traits.is_online, length, job.model_spec.config), *steps, done,
                  profiler);
  } else {
    profile_steps(job.data.train, *steps, done, profiler);
    if (!job.assumed || job.assumed->has_rows || steps->is_limited()) profile.steps = steps->total_steps() - done;
  }
  if (!job.evaluates()) return profile;
  const double times = steps != nullptr ? evaluations(options, *steps, done) : 1;
  if (job.data.eval) profile_evaluation(*job.data.eval, times, profiler);
  if (job.task) {
    Profiler of_task(job.task->method, profile);
    profile_evaluation(*job.task->data.eval, times, of_task);
  }
  return profile;
}

}  // namespace burnish
